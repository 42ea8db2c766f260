"""From spatial spectra to detections, and from DOAs and TDOAs to a position."""
