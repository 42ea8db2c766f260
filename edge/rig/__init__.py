"""Rig files, board profiles and the geometry that they describe."""
