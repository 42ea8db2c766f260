"""From spectrum to sources: peaks, fusion of arrays, tracks and the robot's pose."""
