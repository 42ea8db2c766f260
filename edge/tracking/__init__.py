"""From votes to sources: peaks, fusion of arrays, tracks and the robot's pose."""
