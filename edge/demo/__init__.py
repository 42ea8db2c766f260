"""The shipped recording, with its rig and truth, and its replay."""
