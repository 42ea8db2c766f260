"""The network and presets of SSLIDE's CNN baseline."""
