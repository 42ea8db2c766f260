"""Picking the microphones' channels, and undoing their calibrated signs, gains and delays."""

from typing import Any

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig

_HALF_TAPS = 24


def picker(rows: Ints) -> Any:
    """An index for these rows: a slice, which copies nothing, if they are consecutive."""
    consecutive = (np.diff(rows) == 1).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if consecutive else rows


class Corrector:
    """With any delay in the rig, all channels come out 1.5 ms late."""

    def __init__(self, rig: Rig) -> None:
        self._columns = picker(rig.columns)
        signs = np.concatenate([array.signs for array in rig.arrays]).astype(np.float32)[:, None]
        self._signs = signs if (signs < 0).any() else None
        gains = 10 ** (-np.concatenate([array.gains_db for array in rig.arrays]) / 20)
        late = np.concatenate([array.delays_us for array in rig.arrays]) * 1e-6 * RATE_HZ
        taps = np.ones((len(gains), 1))
        if late.any():
            offsets = np.arange(-_HALF_TAPS, _HALF_TAPS + 1) - late[:, None]
            taps = (
                np.sinc(offsets)
                * np.cos(np.pi / 2 * np.clip(offsets / (_HALF_TAPS - 8), -1, 1)) ** 2
            )
        self._taps = (taps * gains[:, None]).astype(np.float32)
        self._needed = bool(late.any() or (gains != 1).any())
        self._recent = np.zeros((len(gains), taps.shape[1] - 1 + STEP_SAMPLES), np.float32)

    def microphones(self, samples: Floats) -> Floats:
        """The microphones' rows of a block, the right way up but otherwise raw."""
        raw: Floats = samples[self._columns]
        return raw if self._signs is None else raw * self._signs

    def restart(self) -> None:
        """The next samples do not follow the last ones."""
        self._recent[:] = 0

    def __call__(self, samples: Floats) -> Floats:
        """`microphones`, with their gains and delays undone."""
        return _filter(samples, self._taps, self._recent) if self._needed else samples


@kernel
def _filter(samples: Floats, taps: Floats, recent: Floats) -> Floats:
    out, overlap, count = np.zeros_like(samples), taps.shape[1] - 1, samples.shape[1]
    for mic in range(len(samples)):
        recent[mic, :overlap] = recent[mic, STEP_SAMPLES:]
        recent[mic, overlap : overlap + count] = samples[mic]
        for tap in range(overlap + 1):
            shifted = recent[mic, tap:]
            for n in range(count):
                out[mic, n] += taps[mic, tap] * shifted[n]
    return out
