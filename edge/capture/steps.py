"""Resampling a stream and cutting it into steps, for files and devices alike."""

from collections import deque

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats


class StepCutter:
    """Takes frames of any number at any rate; `ready` fills with steps (channel, sample)."""

    def __init__(self, channels: int, rate_hz: int) -> None:
        self.ready: deque[Floats] = deque()
        self._pending = np.zeros((0, channels), np.float32)
        self._resampler = None
        if rate_hz != RATE_HZ:
            import soxr

            self._resampler = soxr.ResampleStream(rate_hz, RATE_HZ, channels)

    def push(self, frames: Floats, last: bool = False) -> None:
        """Take float32 frames (sample, channel). With `last`, what is left makes a short step."""
        if self._resampler is not None:
            frames = self._resampler.resample_chunk(np.ascontiguousarray(frames), last=last)
        if len(self._pending):
            frames = np.concatenate([self._pending, frames])
        whole = len(frames) // STEP_SAMPLES * STEP_SAMPLES
        steps = frames[:whole].reshape(-1, STEP_SAMPLES, frames.shape[1])
        self.ready.extend(steps.swapaxes(1, 2).copy())
        self._pending = frames[whole:].copy()
        if last and len(self._pending):
            self.ready.append(self._pending.T.copy())
