"""Numba kernels that turn samples into STFTs and spatial spectra. Training calls them too."""
