"""From a recording to measurements: claps, arrival times, DOAs, TDOAs and faults."""
