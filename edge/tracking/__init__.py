"""From detections to tracks: motion, association, existence and identity."""
