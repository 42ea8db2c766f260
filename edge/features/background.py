"""Learning the steady background: its level, and where it comes from."""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel

_SPANS, _SPAN_STEPS = 8, 8  # the floor is the quietest step of the last four seconds
_NEAR_FLOOR = 2.5  # a step within this factor of the floor holds only background
_RESTLESS = 25.0  # how far over the floor a real machine's rattles and gusts reach
_LEARNING_RATE = 0.08
_MEAN_RATE = 0.03
_FAINT, _FAINT_ONCE_SETTLED = 0.08, 0.012  # of the mean power
_FRAME_STRIDE = 4  # neighbouring frames overlap and add little


class Background:
    """For each bin: the noise floor, the mean power, and the background's spatial covariance."""

    def __init__(self, mic_count: int, bin_count: int) -> None:
        self.floor = np.zeros(bin_count, np.float32)
        self.mean_power = np.zeros(bin_count, np.float32)
        self.covariance = np.zeros((2, mic_count, mic_count, bin_count), np.float32)  # lower half
        self.at_floor = np.zeros(
            bin_count, np.float32
        )  # 1 where the last step was within _RESTLESS
        self.steps = 0
        self._minima = np.full((_SPANS, bin_count), np.inf, np.float32)

    def learn(self, parts: Floats, power: Floats) -> None:
        """Take in a step's spectra (re/im, mic, frame, bin) and their power (frame, bin)."""
        self.steps += _learn(
            parts,
            power,
            self.steps,
            self._minima,
            self.floor,
            self.at_floor,
            self.mean_power,
            self.covariance,
        )

    def share_from(self, wavenumbers: Floats, leads_m: Floats) -> float:
        """1 if it is all the plane wave with these leads (mic,), and about 0 if diffuse."""
        faint = _FAINT if self.steps < _SPANS * _SPAN_STEPS else _FAINT_ONCE_SETTLED
        return _share_from(self.covariance, faint * self.mean_power, wavenumbers, leads_m)


@kernel
def _share_from(covariance: Floats, least: Floats, wavenumbers: Floats, leads_m: Floats) -> float:
    mics, bins = leads_m.size, wavenumbers.size
    total, upper = 0.0, range(bins // 4, bins - 2, 2)  # lower bins are coherent in any field
    for k in upper:
        power = aligned = 0.0
        for row in range(mics):
            power += covariance[0, row, row, k]
            for column in range(row):
                phase = wavenumbers[k] * (leads_m[row] - leads_m[column])
                aligned += covariance[0, row, column, k] * np.cos(phase)
                aligned += covariance[1, row, column, k] * np.sin(phase)
        # The faint ends of words also get learnt, but they are a tiny part of the sound.
        total += 2 * aligned / ((mics - 1) * max(power, mics * least[k]) + 1e-30)
    return total / len(upper)


@kernel
def _learn(
    parts: Floats,
    power: Floats,
    steps: int,
    minima: Floats,
    floor: Floats,
    at_floor: Floats,
    mean_power: Floats,
    covariance: Floats,
) -> int:
    _, mics, frames, bins = parts.shape
    level, heard = np.zeros(bins, np.float32), 0
    for frame in range(frames):
        heard += power[frame, bins // 8] > 0
        for k in range(bins):
            level[k] += power[frame, k]
    if 0 < heard < frames // 2:
        return 0  # too few frames to tell a level from chance
    span = minima[steps // _SPAN_STEPS % _SPANS]
    if steps % _SPAN_STEPS == 0:
        span[:] = np.inf
    mean_rate = np.float32(max(_MEAN_RATE, 1 / (steps + 1)))
    for k in range(bins):
        level[k] /= np.float32(max(heard, 1))
        span[k] = min(span[k], level[k])
        floor[k] = span[k]
        mean_power[k] += mean_rate * (level[k] - mean_power[k])
    for other in range(_SPANS):
        for k in range(bins):
            floor[k] = min(floor[k], minima[other, k])

    gain, keep = np.empty(bins, np.float32), np.zeros(bins, np.float32)
    for mic in range(mics):
        for k in range(bins):
            keep[k] += covariance[0, mic, mic, k]
    for k in range(bins):
        limit = np.float32(_NEAR_FLOOR) * floor[k]
        at_floor[k] = level[k] <= np.float32(_RESTLESS) * floor[k]
        rate = np.float32(_LEARNING_RATE) * np.float32(level[k] <= limit)
        gain[k] = rate * np.float32(_FRAME_STRIDE / frames)
        # What was learnt above today's floor was not steady after all.
        shrink = limit * np.float32(mics) / (keep[k] + np.float32(1e-30))
        keep[k] = (np.float32(1) - rate) * min(np.float32(1), shrink)
    for row in range(mics):
        for column in range(row + 1):
            re, im = covariance[0, row, column], covariance[1, row, column]
            for k in range(bins):
                re[k] *= keep[k]
                im[k] *= keep[k]
            for frame in range(1, frames, _FRAME_STRIDE):
                a, b = parts[0, row, frame], parts[1, row, frame]
                c, d = parts[0, column, frame], parts[1, column, frame]
                for k in range(bins):
                    re[k] += gain[k] * (a[k] * c[k] + b[k] * d[k])
                for k in range(bins):
                    im[k] += gain[k] * (b[k] * c[k] - a[k] * d[k])
    return 1
