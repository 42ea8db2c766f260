"""Choosing the bins worth steering, and each one's row of the spatial spectrum."""

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats, Ints
from hearwhere.edge.jit import kernel

EDGE_BINS = 2  # at each end: rumble and DC offsets below, anti-aliasing filters above


@kernel
def choose_bins(log_weights: Floats, audible: Floats, least: float, chosen: Ints) -> int:
    """Fill `chosen` with the flat indices of the heaviest audible bins; return how many.

    Bins at or under `least` are never chosen, so silence costs no steering.
    """
    weights, heard = log_weights.ravel(), audible.ravel()
    masked = np.empty(weights.size, np.float32)
    for n in range(weights.size):
        masked[n] = weights[n] if heard[n] > 0 else np.float32(least)
    bins = log_weights.shape[1]
    for first in range(0, weights.size, bins):
        masked[first : first + EDGE_BINS] = least
        masked[first + bins - EDGE_BINS : first + bins] = least
    low, high = np.float32(least), np.float32(least + 32)
    threshold = low
    for _ in range(12):
        count = np.int32(0)
        for n in range(weights.size):
            count = np.int32(count + np.int32(masked[n] > threshold))
        if count > chosen.size:
            low = threshold
        elif threshold == low or count == chosen.size:
            low = high = threshold
            break
        else:
            high = threshold
        threshold = np.float32(0.5) * (low + high)
    candidates, found = np.empty(weights.size + 1, np.int32), 0
    for n in range(weights.size):  # with no branch to mispredict
        candidates[found] = n
        found += masked[n] > low
    taken = 0
    for tied in (False, True):  # quantized weights tie often
        for n in candidates[:found]:
            if taken < chosen.size and (masked[n] <= high) == tied:
                chosen[taken] = n
                taken += 1
    return taken


@kernel
def misfits(normalized: Floats, steering: Floats, chosen: Ints, out: Floats) -> None:
    """out[row, direction] = 1 - |steering . bin|^2: 0 for a lone plane wave from there."""
    _, mics, _, bins = normalized.shape
    directions = steering.shape[3]
    re, im = np.empty(directions, np.float32), np.empty(directions, np.float32)
    for row in range(chosen.size):
        frame, k = divmod(chosen[row], bins)
        re[:] = 0
        im[:] = 0
        for mic in range(mics):
            a, b = normalized[0, mic, frame, k], normalized[1, mic, frame, k]
            for d in range(directions):
                cos, sin = steering[k, 0, mic, d], steering[k, 1, mic, d]
                re[d] += a * cos + b * sin
                im[d] += b * cos - a * sin
        for d in range(directions):
            out[row, d] = np.float32(1) - re[d] * re[d] - im[d] * im[d]


@kernel
def weigh_misfits(logs: Floats, chosen: Ints, scores: Floats) -> None:
    """Turn misfits into weight / (1 + sharpness * misfit), in place.

    `logs` is (weight/sharpness, frame, bin). A bin that fits no plane wave adds little anywhere.
    """
    log_weights, log_sharpness = logs[0].ravel(), logs[1].ravel()
    for row in range(chosen.size):
        weight, sharpness = np.exp(log_weights[chosen[row]]), np.exp(log_sharpness[chosen[row]])
        for d in range(scores.shape[1]):
            scores[row, d] = weight / (np.float32(1) + sharpness * scores[row, d])


@kernel
def describe_bins(stft: Floats, chosen: Ints, bands: Ints, times: Ints, spectra: Complexes) -> None:
    """Fill in the chosen bins' numbers, the samples at which their frames end, and raw spectra."""
    _, mics, frames, bins = stft.shape
    for row in range(chosen.size):
        frame, k = divmod(chosen[row], bins)
        bands[row], times[row] = k, (frame + 1) * (STEP_SAMPLES // frames)
        for mic in range(mics):
            spectra[row, mic] = complex(stft[0, mic, frame, k], stft[1, mic, frame, k])
