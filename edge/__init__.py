"""The runtime: everything that runs on the robot."""
