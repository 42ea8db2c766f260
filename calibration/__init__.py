"""Field calibration of spacing and geometry. It has no commands yet."""
