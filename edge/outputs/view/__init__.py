"""The live view: a page for browsers, and the feed that it draws."""
