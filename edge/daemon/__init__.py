"""The running daemon: its loop and its housekeeping."""
