"""`edge-calibrate`: a correct rig file from claps and a tape measure. It needs no torch."""
