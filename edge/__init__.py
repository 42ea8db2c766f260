"""The runtime: everything that runs on the robot."""

import os

# ONNX Runtime reports to Microsoft unless this is set when it is imported. Every command and the
# API import this package first, and their child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
