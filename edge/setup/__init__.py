"""Getting a robot ready: finding boards, writing a rig file, checking, installing a service."""
