"""Cues to whether a bin holds a direct sound. None depends on where the sound came from.

Precedence is the main one: at an onset the direct sound has arrived and its echoes have not.
Levels are compared as (a - b) / (a + b) of the fourth roots of powers, which is a hyperbolic
tangent of their difference in decibels that needs no logarithm.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel

CUES = (
    "over_peak",
    "over_last",
    "over_mean",
    "over_floor",
    "whitened_over_raw",
    "like_last_frame",
    "like_next_bin",
    "even_across_mics",
)
OVER_PEAK, OVER_FLOOR = CUES.index("over_peak"), CUES.index("over_floor")

_PEAK_DECAY = 0.965  # of the fourth root of power, each frame: 60 dB in 0.4 s
_MEAN_RATE = 0.04
_TINY = np.float32(1e-30)
_ONE = np.float32(1)


@kernel
def mean_levels(stft: Floats, power: Floats, magnitude: Floats) -> None:
    """Fill the mean power and magnitude (frame, bin) of stft (re/im, mic, frame, bin)."""
    _, mics, frames, bins = stft.shape
    share = np.float32(1 / mics)
    power[:] = 0
    magnitude[:] = 0
    for mic in range(mics):
        re, im = stft[0, mic].ravel(), stft[1, mic].ravel()
        flat_power, flat_magnitude = power.ravel(), magnitude.ravel()
        for n in range(frames * bins):
            squared = re[n] * re[n] + im[n] * im[n]
            flat_power[n] += share * squared
            flat_magnitude[n] += share * np.sqrt(squared)


@kernel
def normalize(whitened: Floats, loudness: Floats) -> None:
    """Scale each bin's vector to unit length; `loudness` gets the fourth root of its power."""
    mics, level = whitened.shape[1], loudness.ravel()
    level[:] = 0
    for mic in range(mics):
        re, im = whitened[0, mic].ravel(), whitened[1, mic].ravel()
        for n in range(level.size):
            level[n] += re[n] * re[n] + im[n] * im[n]
    scale, share = np.empty_like(level), np.float32(mics**-0.5)
    for n in range(level.size):
        length = np.sqrt(level[n])
        scale[n], level[n] = _ONE / (length + _TINY), np.sqrt(length * share)
    for part in range(2):
        for mic in range(mics):
            values = whitened[part, mic].ravel()
            for n in range(level.size):
                values[n] *= scale[n]


@kernel
def _contrast(a: np.float32, b: np.float32) -> np.float32:
    return (a - b) / (a + b + _TINY)


@kernel
def level_cues(
    loudness: Floats, power: Floats, magnitude: Floats, floor: Floats, past: Floats, cues: Floats
) -> None:
    """Fill the cues (cue, frame, bin) that come from levels.

    `past` (peak/last/mean, bin) carries the history. After a dropout it is negative, and starts
    from the first frame heard, so that the start of a stream is not taken for an onset.
    """
    frames, bins = loudness.shape
    peak, last, mean = past[0], past[1], past[2]
    quiet = np.sqrt(np.sqrt(floor))
    for frame in range(frames):
        now = loudness[frame]
        if last[0] < 0:
            if now.max() == 0 and frame < frames - 1:
                cues[:3, frame] = 0
                continue
            for row in range(3):
                for k in range(bins):
                    past[row, k] = now[k]
        for row in range(3):
            for k in range(bins):
                cues[row, frame, k] = _contrast(now[k], past[row, k])
        for k in range(bins):
            peak[k] = max(now[k], peak[k] * np.float32(_PEAK_DECAY))
            mean[k] += np.float32(_MEAN_RATE) * (now[k] - mean[k])
            last[k] = now[k]
    for frame in range(frames):
        for k in range(bins):
            amplitude = np.sqrt(power[frame, k])
            raw = np.sqrt(amplitude)
            cues[3, frame, k] = _contrast(raw, quiet[k])
            cues[4, frame, k] = np.float32(2) * _contrast(loudness[frame, k], raw)
        for k in range(bins):
            even = magnitude[frame, k] * magnitude[frame, k] / (power[frame, k] + _TINY)
            cues[7, frame, k] = _ONE - np.float32(2) * np.sqrt(np.sqrt(max(_ONE - even, _TINY)))


@kernel
def likeness_cues(normalized: Floats, last_normalized: Floats, cues: Floats) -> None:
    """Fill the cues that compare vectors; `last_normalized` (re/im, mic, bin) is the history."""
    _, mics, frames, bins = normalized.shape
    size = frames * bins
    sums = np.zeros((4, size), np.float32)
    for mic in range(mics):
        re, im = normalized[0, mic].ravel(), normalized[1, mic].ravel()
        _add_products(re, im, last_normalized[0, mic], last_normalized[1, mic], sums[0], sums[1])
        _add_products(re[bins:], im[bins:], re[:-bins], im[:-bins], sums[0, bins:], sums[1, bins:])
        _add_products(re, im, re[1:], im[1:], sums[2], sums[3])
        for k in range(bins):
            last_normalized[0, mic, k] = normalized[0, mic, frames - 1, k]
            last_normalized[1, mic, k] = normalized[1, mic, frames - 1, k]
    for cue in range(2):
        out, re, im = cues[5 + cue].ravel(), sums[2 * cue], sums[2 * cue + 1]
        for n in range(size):
            unlike = max(_ONE - re[n] * re[n] - im[n] * im[n], _TINY)
            out[n] = _ONE - np.float32(2) * np.sqrt(unlike)


@kernel
def _add_products(a: Floats, b: Floats, c: Floats, d: Floats, re: Floats, im: Floats) -> None:
    """re + j im += (a + j b) (c - j d), as far as c reaches."""
    for n in range(c.size):
        re[n] += a[n] * c[n] + b[n] * d[n]
        im[n] += b[n] * c[n] - a[n] * d[n]
