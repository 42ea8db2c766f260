"""Fitting the tracker's parameters to simulated scenes."""
