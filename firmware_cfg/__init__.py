"""Data about hardware: board profiles and example rigs."""
