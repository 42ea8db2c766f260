"""Numba kernels that turn samples into spectra and votes. Training calls them too."""
