"""Cutting a stream that is not live into steps."""

from collections import deque

import numpy as np

from hearwhere.edge.capture.resampling import Resampler
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats


class StepCutter:
    """Takes frames of any number at any rate; `ready` fills with steps (channel, sample)."""

    def __init__(self, channels: int, rate_hz: int) -> None:
        self.ready: deque[Floats] = deque()
        self._resample = Resampler(channels, rate_hz)
        self._step = np.empty((channels, STEP_SAMPLES), np.float32)
        self._filled = 0
        self._frames_a_sample = rate_hz / RATE_HZ
        self._gathered: list[Floats] = []  # too few for a step, and not worth resampling yet
        self._count = 0

    def push(self, frames: Floats, last: bool = False) -> None:
        """Take float32 frames (sample, channel). With `last`, what is left makes a short step."""
        self._count += len(frames)
        if self._count < (STEP_SAMPLES - self._filled - 1) * self._frames_a_sample and not last:
            self._gathered.append(frames.copy())
            return
        if self._gathered:
            frames = np.concatenate([*self._gathered, frames])
        self._gathered, self._count = [], 0
        samples = self._resample(frames, last)
        while count := min(samples.shape[1], STEP_SAMPLES - self._filled):
            self._step[:, self._filled : self._filled + count] = samples[:, :count]
            samples, self._filled = samples[:, count:], self._filled + count
            if self._filled == STEP_SAMPLES:
                self.ready.append(self._step)
                self._step, self._filled = np.empty_like(self._step), 0
        if last and self._filled:
            self.ready.append(self._step[:, : self._filled].copy())
            self._filled = 0
