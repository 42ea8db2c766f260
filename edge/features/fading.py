"""Telling the steps in which sound only dies away. They hold echoes, and are not worth steering."""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.steering import EDGE_BINS
from hearwhere.edge.jit import kernel

_QUARTERS, _BANDS, _BINS_A_BAND = 4, 6, 10
# Each quarter of a step is compared, band by band, with the four before it.
_MOST_RISE, _MEAN_RISE = 1.6, 0.8
_LEVEL, _TONE = 0.25, 10.0  # a band that keeps its level, well over the floor, holds a tone
_LOUD, _LOUD_BANDS = 4.0, 2  # what dies away was so far over the floor, in so many bands
_OVER_FLOOR = 2.0  # so that the background itself counts as faded


def no_history() -> Floats:
    """The powers (quarter, band) of the last step and of this one, before any sound."""
    return np.zeros((2 * _QUARTERS, _BANDS), np.float32)


@kernel
def is_fading(power: Floats, floor: Floats, history: Floats) -> bool:
    """Whether a step's power (frame, bin) falls on the whole, and rises much in no band."""
    frames, most, mean, sustained = len(power) // _QUARTERS, 0.0, 0.0, False
    loud_bands = 0
    for band in range(_BANDS):
        first = EDGE_BINS + band * _BINS_A_BAND
        least = _OVER_FLOOR * frames * floor[first : first + _BINS_A_BAND].sum() + 1e-30
        for quarter in range(_QUARTERS):
            history[quarter, band] = history[_QUARTERS + quarter, band]
        level = True
        for quarter in range(_QUARTERS):
            own = before = np.float32(0)
            for frame in range(quarter * frames, (quarter + 1) * frames):
                for k in range(first, first + _BINS_A_BAND):
                    own += power[frame, k]
            for earlier in range(quarter, quarter + _QUARTERS):
                before += history[earlier, band] / _QUARTERS
            history[_QUARTERS + quarter, band], rise = own, own / max(before, least)
            most, mean = max(most, float(rise)), mean + rise / (_QUARTERS * _BANDS)
            level &= abs(rise - 1) < _LEVEL and own > _TONE * least
        sustained |= level
        loud_bands += history[_QUARTERS - 1, band] > _LOUD * least
    # The voice network must go on hearing the background, or it takes each rattle for a word.
    return bool(
        loud_bands >= _LOUD_BANDS and not sustained and most < _MOST_RISE and mean < _MEAN_RISE
    )
