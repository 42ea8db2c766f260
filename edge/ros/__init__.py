"""Lines as ROS 2 messages, for the node and for MCAP files. Nothing here imports Numba."""
