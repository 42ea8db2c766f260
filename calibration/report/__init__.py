"""The report of a calibration: as a table, as JSON and as one page."""
