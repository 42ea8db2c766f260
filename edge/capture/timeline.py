"""An unbroken run of one device's samples, and when each was captured."""

from collections import deque

import numpy as np

from hearwhere.edge.capture.resampling import Resampler
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats

_STAMPS = 32
_SLIP = round(0.003 * RATE_HZ)  # how far a device may drift before it is lined up again
_CAPACITY = 16 * STEP_SAMPLES


class Timeline:
    """Samples at the pipeline's rate, numbered from the first. Times are monotonic."""

    def __init__(self, channels: int, rate_hz: int) -> None:
        self.cursor: int | None = None  # the sample at which the next step starts
        self.written = 0
        self.start = 0.0  # the time of sample 0, as recent reads imply it
        self.rate_hz, self._frames = rate_hz, 0
        self._resample = Resampler(channels, rate_hz)
        self._samples = np.zeros((channels, _CAPACITY), np.float32)
        self._oldest = 0  # the sample in the first column
        self._starts: deque[float] = deque(maxlen=_STAMPS)
        self._broken = True

    @property
    def ahead(self) -> int:
        """Samples that wait to be taken."""
        return self.written - max(self.cursor or 0, 0)

    @property
    def missing(self) -> int:
        """Samples until the end of the step that is being captured."""
        return STEP_SAMPLES - (self.written - (self.cursor or 0)) % STEP_SAMPLES

    def add(self, frames: Floats, ended: float) -> None:
        """Append frames (sample, channel), of a quarter of a second at most."""
        self._frames += len(frames)
        self._starts.append(ended - self._frames / self.rate_hz)
        self.start = min(self._starts)  # a read can be late, but never early
        samples = self._resample(frames)
        used, count = self.written - self._oldest, samples.shape[1]
        if used + count > _CAPACITY:
            spent = min(max(used - self.ahead - STEP_SAMPLES, used + count - _CAPACITY), used)
            self._samples[:, : used - spent] = self._samples[:, spent:used]
            self._oldest, used = self._oldest + spent, used - spent
        self._samples[:, used : used + count] = samples
        self.written += count

    def align(self, begins: float) -> int:
        """Have the next step begin at about this time, by skipping or repeating some samples."""
        ideal = round((begins - self.start) * RATE_HZ)
        if self.cursor is None or abs(ideal - self.cursor) > _SLIP:
            self.cursor, self._broken = ideal, True
        return self.cursor

    def whole(self, cursor: int) -> bool:
        """Whether the step at `cursor` is all here."""
        return self._oldest <= cursor <= self.written - STEP_SAMPLES

    def take(self, out: Floats) -> tuple[bool, bool]:
        """Move on by a step. Returns whether `out` was filled, and whether after a dropout."""
        if self.cursor is None:
            return False, True
        valid, dropout, first = self.whole(self.cursor), self._broken, self.cursor - self._oldest
        if valid:
            out[:] = self._samples[:, first : first + STEP_SAMPLES]
        self.cursor, self._broken = self.cursor + STEP_SAMPLES, not valid
        return valid, dropout
