"""Cancelling the echo of the robot's own playback, by weighted least squares in each bin.

Neighbouring bins are among the regressors, as crossband filters (Avargel and Cohen, 2007), since a
delay within a frame spreads each bin over them. Frames are weighted by the inverse of what is left
in them, so that someone who talks meanwhile does not upset the filter.
"""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.voices.frames import BINS, RING, STEP_FRAMES
from hearwhere.edge.voices.hermitian import (
    TINY,
    accumulate,
    cholesky,
    gather,
    mean_power,
    substitute,
)

# For each regressor, how many frames earlier it is and how many bins higher.
_TAPS = np.array([(0, -1), (0, 0), (0, 1), (1, -1), (1, 0), (1, 1), (2, 0), (3, 0)])
_KEEP = 0.99  # of the statistics, each step of playback
_PLAYING = 2e-5  # mean power of a bin: about -75 dB of full scale
_RIDGE = 1e-3


class EchoCanceller:
    """For one row of playback in a `History`, whose first `mics` rows it cleans."""

    def __init__(self, row: int, mics: int) -> None:
        self._row, self._mics, taps = row, np.arange(mics), len(_TAPS)
        self._covariance = np.zeros((2, taps, taps, BINS), np.float32)
        self._cross, self._filters = np.zeros((2, mics, 2, taps, BINS), np.float32)

    def __call__(self, spectra: Complexes, frames: Ints) -> Complexes | None:
        """The microphones' spectra (frame, mic, bin) in a step's frames, less any echo there is."""
        if not _is_playing(spectra, frames[-1], self._row):
            return None
        state = self._covariance, self._cross, self._filters
        return _cancel(spectra, frames, self._row, self._mics, *state)


@kernel
def _is_playing(spectra: Complexes, last: int, row: int) -> bool:
    """Whether the playback sounds in any frame whose echo could reach the newest step."""
    for earlier in range(_TAPS[-1, 0] + STEP_FRAMES):
        bins, power = spectra[(last - earlier) % RING, row], np.float32(0)
        for k in range(BINS):
            power += bins[k].real ** 2 + bins[k].imag ** 2
        if power > _PLAYING * BINS:
            return True
    return False


@kernel
def _cancel(
    spectra: Complexes,
    frames: Ints,
    row: int,
    mics: Ints,
    covariance: Floats,
    cross: Floats,
    filters: Floats,
) -> Complexes:
    played = np.zeros((STEP_FRAMES, 2, len(_TAPS), BINS), np.float32)
    out = np.empty((STEP_FRAMES, len(mics), BINS), np.complex64)
    heard = np.empty((STEP_FRAMES, 2, len(mics), BINS), np.float32)
    weights = np.empty((STEP_FRAMES, BINS), np.float32)
    for index, frame in enumerate(frames):
        _regressors(spectra, frame, row, played[index])
        gather(spectra[frame], mics, heard[index], 0)
        left = heard[index].copy()
        for mic in mics:
            if spectra[frame, mic, 10] != 0:  # or else its device is lost
                _subtract(filters[mic], played[index], left[0, mic], left[1, mic])
            for k in range(BINS):
                out[index, mic, k] = complex(left[0, mic, k], left[1, mic, k])
        power, before = mean_power(left, len(mics)), mean_power(heard[index], len(mics))
        for k in range(BINS):  # frames of zeros tell nothing
            weight = np.float32(1) / (power[k] + np.float32(0.01) * before[k])
            weights[index, k] = weight if before[k] > 2 * TINY else np.float32(0)
    accumulate(covariance, _KEEP, played, weights)
    for mic in mics:
        _correlate(played, heard, mic, weights, cross[mic])
    _solve(covariance, cross, filters)
    return out


@kernel
def _regressors(spectra: Complexes, frame: int, row: int, out: Floats) -> None:
    for tap in range(len(_TAPS)):
        earlier, shift = _TAPS[tap]
        source = spectra[(frame - earlier) % RING, row, max(shift, 0) :]
        re, im = out[0, tap, max(-shift, 0) :], out[1, tap, max(-shift, 0) :]
        for k in range(BINS - abs(shift)):
            re[k], im[k] = source[k].real, source[k].imag


@kernel
def _subtract(filters: Floats, played: Floats, re: Floats, im: Floats) -> None:
    for tap in range(len(_TAPS)):
        a, b, c, d = filters[0, tap], filters[1, tap], played[0, tap], played[1, tap]
        for k in range(BINS):
            re[k] -= a[k] * c[k] + b[k] * d[k]
            im[k] -= a[k] * d[k] - b[k] * c[k]


@kernel
def _correlate(played: Floats, heard: Floats, mic: int, weights: Floats, cross: Floats) -> None:
    for frame in range(STEP_FRAMES):
        keep = np.float32(1.0 if frame else _KEEP)
        c, d, weight = heard[frame, 0, mic], heard[frame, 1, mic], weights[frame]
        for tap in range(len(_TAPS)):
            a, b = played[frame, 0, tap], played[frame, 1, tap]
            re, im = cross[0, tap], cross[1, tap]
            for k in range(BINS):
                re[k] = keep * re[k] + weight[k] * (a[k] * c[k] + b[k] * d[k])
            for k in range(BINS):
                im[k] = keep * im[k] + weight[k] * (b[k] * c[k] - a[k] * d[k])


@kernel
def _solve(covariance: Floats, cross: Floats, filters: Floats) -> None:
    factors = covariance.copy()
    for tap in range(len(_TAPS)):
        for k in range(BINS):
            factors[0, tap, tap, k] += np.float32(_RIDGE) * covariance[0, 1, 1, k] + np.float32(1)
    cholesky(factors, 1.0)
    source, target = cross.ravel(), filters.ravel()
    for n in range(source.size):
        target[n] = source[n]
    for mic in range(len(filters)):
        substitute(factors, filters[mic], False)
        substitute(factors, filters[mic], True)
