"""The command line of `edge-calibrate`."""
