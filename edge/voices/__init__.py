"""Who has the floor, and each source's sound: masks, beamformer and utterances."""
