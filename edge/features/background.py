"""Learning the steady background: its level, and where it comes from."""

from typing import Any, NamedTuple

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.features.steering import EDGE_BINS
from hearwhere.edge.jit import kernel

STEADY_SHARE = 0.3  # the `steadiness` over which a point is the background's source

_SPANS, _SPAN_STEPS = 8, 8  # the floor is the quietest step of the last four seconds
_NEAR_FLOOR = 2.5  # a step within this factor of the floor holds only background
_RESTLESS = 25.0  # how far over the floor a real machine's rattles and gusts reach
_LEARNING_RATE = 0.08
_MEAN_RATE = 0.03
_FAINT, _FAINT_ONCE_SETTLED = 0.08, 0.012  # of the mean power
_FRAME_STRIDE = 4  # neighbouring frames overlap and add little
_FIRST_WORDS_STEPS = 16  # until then, what has been learnt may be a talker
_BESIDE, _SLIGHT = 0.3, 0.05
# Over the floor, chance alone takes one bin's level this far, and the mean of all bins' this far.
_BIN_BY_CHANCE, _ALL_BY_CHANCE = 6.0, 3.0
_FRAME_BY_CHANCE = 1.7  # one frame's level over the step's


class Steady(NamedTuple):
    """A `Background`'s arrays, as later stages read them. Each step overwrites them."""

    covariance: Floats
    mean_power: Floats
    steps: Ints
    wavenumbers: Floats  # evenly spaced
    offsets_m: Floats  # a plane wave from a point leads by `offsets_m @ point` at each microphone
    at_floor: Floats


_NONE = np.zeros(0, np.float32)
NO_BACKGROUND = Steady(
    _NONE.reshape(0, 0, 0, 0), _NONE, np.zeros(1, np.int64), np.zeros(0), np.zeros((0, 3)), _NONE
)


class Background:
    """For each bin: the noise floor, the mean power, and the background's spatial covariance."""

    def __init__(self, mic_count: int, wavenumbers: Floats) -> None:
        bins = len(wavenumbers)
        # `at_floor` is 1 where the last step was within _RESTLESS of the floor.
        self.floor, self.at_floor, self.mean_power = np.zeros((3, bins), np.float32)
        self.covariance = np.zeros((2, mic_count, mic_count, bins), np.float32)  # lower half
        self.steps = np.zeros(1, np.int64)
        minima = np.full((_SPANS, bins), np.inf, np.float32)
        # The arguments that `learn` and `steadiness` take of it.
        levels = minima, self.floor, self.at_floor, self.mean_power
        self.state: tuple[Any, ...] = self.steps, *levels, self.covariance
        self.direction = self.covariance, self.mean_power, self.steps, wavenumbers

    def keep_only_hiss(self) -> None:
        """Unlearn all but the microphones' own noise, which is white and has no direction."""
        quietest = np.quantile(self.floor[EDGE_BINS : len(self.floor) * 7 // 8], 0.1)
        np.minimum(self.floor, 2 * quietest, out=self.floor)
        self.covariance[:] = 0


@kernel
def steadiness(steady: Steady, point: Floats) -> float:
    """1 if the background is all a plane wave from `point`, and about 0 if it is diffuse."""
    covariance, mean_power, steps, wavenumbers, offsets_m, _ = steady
    if steps[0] < _FIRST_WORDS_STEPS:
        return 0.0
    faint = _FAINT if steps[0] < _SPANS * _SPAN_STEPS else _FAINT_ONCE_SETTLED
    here = _share_from(covariance, mean_power, faint, wavenumbers, offsets_m, point)
    # A small array's beam is wide: a fan nearby has a large share here too.
    for axis in range(3):
        for side in (-_BESIDE, _BESIDE):
            if here > _SLIGHT and offsets_m[:, axis].any():
                beside = point.copy()
                beside[axis] += side
                there = _share_from(covariance, mean_power, faint, wavenumbers, offsets_m, beside)
                here *= here >= there
    return here * (here > _SLIGHT)


@kernel
def _share_from(
    covariance: Floats,
    mean_power: Floats,
    faint: float,
    wavenumbers: Floats,
    offsets_m: Floats,
    point: Floats,
) -> float:
    mics, bins = len(offsets_m), wavenumbers.size
    total, upper = 0.0, range(bins // 4, bins - 2, 2)  # lower bins are coherent in any field
    waves, turns = np.empty(mics, np.complex128), np.empty(mics, np.complex128)
    for mic in range(mics):
        x, y, z = offsets_m[mic, 0], offsets_m[mic, 1], offsets_m[mic, 2]
        lead = 1j * (x * point[0] + y * point[1] + z * point[2])
        waves[mic], turns[mic] = (
            np.exp(lead * wavenumbers[bins // 4]),
            np.exp(lead * wavenumbers[2]),
        )
    for k in upper:
        power = aligned = 0.0
        for row in range(mics):
            power += covariance[0, row, row, k]
            for column in range(row):
                relative = waves[row] * waves[column].conjugate()
                aligned += covariance[0, row, column, k] * relative.real
                aligned += covariance[1, row, column, k] * relative.imag
        for mic in range(mics):
            waves[mic] *= turns[mic]
        # The faint ends of words also get learnt, but they are a tiny part of the sound.
        total += 2 * aligned / ((mics - 1) * max(power, mics * faint * mean_power[k]) + 1e-30)
    return total / len(upper)


@kernel
def is_bare(power: Floats, floor: Floats) -> bool:
    """Whether a step's power (frame, bin) is all that of the background, as far as chance goes."""
    frames, bins = power.shape[0], power.shape[1] - 2 * EDGE_BINS
    levels, total, loudest_frame = np.zeros(bins, np.float32), np.float32(0), np.float32(0)
    scales = np.float32(1) / (floor[EDGE_BINS:] + np.float32(1e-30))
    for frame in range(frames):
        own, in_frame = power[frame, EDGE_BINS:], np.float32(0)
        for k in range(bins):
            levels[k] += own[k] * scales[k]
            in_frame += own[k] * scales[k]
        total, loudest_frame = total + in_frame, max(loudest_frame, in_frame)
    if not total <= _ALL_BY_CHANCE * frames * bins:
        return False
    return bool(
        loudest_frame * frames <= _FRAME_BY_CHANCE * total
        and levels.max() <= _BIN_BY_CHANCE * frames
    )


@kernel
def learn(
    stft: Floats,
    power: Floats,
    count: Ints,
    minima: Floats,
    floor: Floats,
    at_floor: Floats,
    mean_power: Floats,
    covariance: Floats,
) -> None:
    """Take in a step's spectra (re/im, mic, frame, bin) and their power (frame, bin)."""
    _, mics, frames, bins = stft.shape
    level, heard = np.zeros(bins, np.float32), 0
    for frame in range(frames):
        heard += power[frame, bins // 8] > 0
        for k in range(bins):
            level[k] += power[frame, k]
    if 0 < heard < frames // 2:
        return  # too few frames to tell a level from chance
    steps, count[0] = count[0], count[0] + 1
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
                a, b = stft[0, row, frame], stft[1, row, frame]
                c, d = stft[0, column, frame], stft[1, column, frame]
                for k in range(bins):
                    re[k] += gain[k] * (a[k] * c[k] + b[k] * d[k])
                for k in range(bins):
                    im[k] += gain[k] * (b[k] * c[k] - a[k] * d[k])
