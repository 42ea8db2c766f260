"""Scoring the installed command on labelled recordings: a simulated suite, or a user's own."""
