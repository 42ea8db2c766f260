"""From blocks to channels: gains, delays, channel health, and the robot's own playback."""
