"""Training SSLIDE for one rig in one room. Its CNN baseline shares everything but the network."""
