"""Training of the default method's network."""
