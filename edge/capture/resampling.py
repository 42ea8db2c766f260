"""Streaming resampling to the pipeline's rate or from it, with a delay of 2 ms.

soxr holds back up to 37 ms of 48 kHz audio, which would be most of a line's latency.
"""

import math

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.jit import kernel

_CROSSINGS = 32  # each side of a Kaiser-windowed sinc, at the lower of the two rates
_CUTOFF, _BETA = 0.9875, 5.7  # flat to 7.45 kHz, and 60 dB down where aliases would reach 7.65 kHz
_MOST_PHASES = 1024


class Resampler:
    """Output sample n lies at n / `to_hz` after input sample 0."""

    def __init__(self, channels: int, rate_hz: int, to_hz: int = RATE_HZ) -> None:
        self._rate_hz, self._to_hz = rate_hz, to_hz
        stretch = max(rate_hz / to_hz, 1.0)
        self._half = half = 4 * math.ceil(_CROSSINGS * stretch / 4)
        phases = min(to_hz // math.gcd(to_hz, rate_hz), _MOST_PHASES)
        offsets = np.arange(1 - half, half + 1) - np.arange(phases)[:, None] / phases
        taps = np.sinc(offsets * _CUTOFF / stretch)
        taps *= np.i0(_BETA * np.sqrt(1 - (offsets / half) ** 2))
        self._taps = (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)
        self._held: Floats | None = None
        self._channels = channels
        self._position = 0  # of the next output in `_held`, in input samples times `to_hz`

    def __call__(self, frames: Floats, last: bool = False) -> Floats:
        """Samples (channel, sample) for float32 frames (sample, channel); with `last`, all."""
        if self._rate_hz == self._to_hz or (self._held is None and len(frames) == 0):
            return frames.T
        if self._held is None:
            self._held = np.repeat(frames[:1].T, self._half - 1, axis=1)  # an offset is no click
        held = np.empty((self._channels, self._held.shape[1] + len(frames)), np.float32)
        np.concatenate([self._held, frames.T], axis=1, out=held)
        if last:
            held = np.pad(held, ((0, 0), (0, self._half)), "edge")
        starts = (held.shape[1] - 2 * self._half + 1) * self._to_hz
        count = max(-((self._position - starts) // self._rate_hz), 0)
        out = _resample(held, self._taps, self._position, self._rate_hz, self._to_hz, count)
        used, self._position = divmod(self._position + count * self._rate_hz, self._to_hz)
        self._held = held[:, used:]
        return out


@kernel
def _resample(
    held: Floats, taps: Floats, position: int, rate_hz: int, to_hz: int, count: int
) -> Floats:
    out = np.empty((len(held), count), np.float32)
    for n in range(count):
        first, fraction = divmod(position + n * rate_hz, to_hz)
        phase = taps[fraction * len(taps) // to_hz]
        for channel in range(len(held)):
            window, total = held[channel, first:], np.float32(0)
            for tap in range(phase.size):
                total += phase[tap] * window[tap]
            out[channel, n] = total
    return out
