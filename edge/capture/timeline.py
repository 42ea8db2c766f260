"""Placing one device's samples on the timeline that all devices share."""

from collections import deque

import numpy as np

from hearwhere.edge.capture.steps import StepCutter
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats

_STAMPS = 32


class Timeline:
    """A device's steps, with lost audio filled in and marked, so that later ones keep time."""

    def __init__(self, channels: int, rate_hz: int) -> None:
        self._channels, self._rate_hz = channels, rate_hz
        self._cutter = StepCutter(channels, rate_hz)
        self._frames = 0  # at the device's rate
        self._taken = 0
        self._spoilt: deque[tuple[float, float]] = deque()  # spans of samples
        self._starts: deque[float] = deque(maxlen=_STAMPS)
        self._owed = 0
        self._broken = False
        self._last_valid = True

    @property
    def start(self) -> float | None:
        """The monotonic time of sample 0, as recent reads imply it.

        A read can be late but never early, so the earliest estimate is the best.
        """
        return min(self._starts, default=None)

    @property
    def settled(self) -> bool:
        """Whether `start` rests on enough reads to act on."""
        return len(self._starts) >= 4

    @property
    def ready(self) -> int:
        """Steps that can be taken."""
        return len(self._cutter.ready)

    def lose_track(self) -> None:
        """An unknown stretch of audio was lost; the next frames' time will tell how much."""
        self._broken = True

    def add(self, frames: Floats, ended: float) -> None:
        """Append frames (sample, channel) whose capture ended at a monotonic time."""
        if self._broken and self.start is not None:
            self.shift(max(ended - (self._frames + len(frames)) / self._rate_hz - self.start, 0))
        self._broken = False
        skipped = min(self._owed, len(frames))
        self._owed -= skipped
        self._push(frames[skipped:])
        if not self._owed:
            self._starts.append(ended - self._frames / self._rate_hz)

    def shift(self, seconds: float) -> None:
        """Put what follows later on the timeline, or earlier if negative."""
        count, here = round(seconds * self._rate_hz), self._frames
        scale = RATE_HZ / self._rate_hz
        self._spoilt.append((here * scale - 1, (here + max(count, 0)) * scale + 1))
        self._owed += max(-count, 0)
        for done in range(0, count, self._rate_hz):
            self._push(np.zeros((min(count - done, self._rate_hz), self._channels), np.float32))
        self._starts.clear()

    def take(self) -> tuple[Floats, bool, bool]:
        """The next step's samples, whether they are valid, and whether a gap came before them."""
        first, self._taken = self._taken, self._taken + STEP_SAMPLES
        while self._spoilt and self._spoilt[0][1] <= first:
            self._spoilt.popleft()
        valid = not self._spoilt or self._spoilt[0][0] >= self._taken
        gap, self._last_valid = not self._last_valid, valid
        return self._cutter.ready.popleft(), valid, gap

    def _push(self, frames: Floats) -> None:
        self._cutter.push(frames)
        self._frames += len(frames)
