"""Finding claps: sounds that start within a millisecond or two and then only die away."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, find_peaks, sosfilt

from hearwhere.edge.conventions import RATE_HZ, Floats, Ints

MS = RATE_HZ // 1000
# Fans and traffic lie below, and a causal filter puts nothing ahead of an onset.
_HIGH_PASS = butter(2, 700, "highpass", fs=RATE_HZ, output="sos").astype(np.float32)
_APART_MS, _BEFORE_MS, _RISE_MS, _AFTER_MS = 150, 110, 60, 160
_OVER_BACKGROUND, _UNDER_LOUD_CLAPS = 16.0, 10**-2.2


def sharpen(audio: Floats) -> Floats:
    """The audio (mic, sample) that claps are found and timed in."""
    return np.asarray(sosfilt(_HIGH_PASS, audio), np.float32)


def powers(audio: Floats, hop: int) -> Floats:
    """Each microphone's mean power (mic, frame) in frames of `hop` samples."""
    frames = audio[:, : audio.shape[1] // hop * hop].reshape(len(audio), -1, hop)
    return np.asarray(np.einsum("mfs,mfs->mf", frames, frames) / hop, np.float64)


def find_claps(sharp: Floats) -> Ints:
    """For each clap, a sample within a millisecond of its first arrival at these microphones."""
    power = powers(sharp, MS).mean(axis=0)
    if len(power) < _RISE_MS + _AFTER_MS:
        return np.zeros(0, int)
    # A recording may start just ahead of a clap.
    power = np.concatenate([np.full(_BEFORE_MS, np.quantile(power, 0.1)), power])
    smooth = uniform_filter1d(power, 6)
    least = _OVER_BACKGROUND * np.quantile(smooth, 0.1) + 1e-14
    found = [
        (onset - _BEFORE_MS, smooth[top])
        for top in find_peaks(smooth[: -_RISE_MS - 10], height=least, distance=_APART_MS)[0]
        if top >= _BEFORE_MS and (onset := _onset(power, top, smooth[top])) is not None
    ]
    if not found:
        return np.zeros(0, int)
    onsets, heights = np.array(found).T
    loud = np.sort(heights)[-4:][0 if len(heights) > 7 else -1]
    return np.asarray(onsets[heights > _UNDER_LOUD_CLAPS * loud] * MS, int)


def _onset(power: Floats, top: int, height: float) -> int | None:
    background = power[top - _BEFORE_MS : top - _RISE_MS].mean()
    dies = power[top + _RISE_MS : top + _AFTER_MS].mean() < 0.3 * height
    if height < _OVER_BACKGROUND * background or not dies:
        return None
    # Far from the array, echoes pile up to many times the direct sound, which is the first rise.
    rise = power[top - _RISE_MS : top + 8]
    ahead = np.convolve(rise, np.full(4, 0.25))[3:]
    threshold = max(4 * background, 0.006 * height)
    onset = top - _RISE_MS + int(np.argmax((rise > threshold) & (ahead > threshold)))
    first = power[onset : onset + 4].max()
    abrupt = first > 0.04 * height and first > 6 * power[onset - 12 : onset - 2].mean()
    return onset if abrupt else None


def share_of_sound(sharp: Floats, claps: Ints) -> float:
    """How much of what stands over the background came within 0.3 s of a clap's start."""
    power = powers(sharp, 10 * MS).mean(axis=0)
    excess = np.maximum(power - 3 * np.quantile(power, 0.2), 0)
    theirs = np.unique(claps[:, None] // (10 * MS) + np.arange(30))
    return float(excess[theirs[theirs < len(excess)]].sum() / (excess.sum() + 1e-30))
