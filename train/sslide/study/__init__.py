"""Rerunning the experiments of the SSLIDE paper."""
