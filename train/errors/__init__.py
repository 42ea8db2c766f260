"""Fitting a method's error model to the peaks that it gives in simulated scenes."""
