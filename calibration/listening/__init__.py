"""From a recording to measurements: claps, arrival times, bearings, delays and faults."""
