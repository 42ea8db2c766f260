"""The stages joined up: from blocks to detections, or to the delays of microphone pairs."""
