"""The power of beams steered to every direction, of which the classic baselines are made."""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.covariance import principal_vectors
from hearwhere.edge.jit import kernel

LEAST_MISFIT = 1e-5  # float32 cannot tell a better fit than this from rounding


def unit_steering(wavenumbers: Floats, leads_m: Floats) -> Floats:
    """(bin, re/im, mic, direction): unit plane waves, for leads (mic, direction)."""
    phases = wavenumbers.astype(np.float32)[:, None, None] * leads_m.astype(np.float32)
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=1)
    return np.asarray(waves * np.float32(len(leads_m) ** -0.5))


@kernel
def beam_powers(vectors: Complexes, steering: Floats) -> Floats:
    """(bin, direction): |a^H x|^2, summed over the vectors x (mic, vector, bin) of each bin."""
    mics, count, bins = vectors.shape
    directions = steering.shape[3]
    powers = np.zeros((bins, directions), np.float32)
    re, im = np.zeros(directions, np.float32), np.zeros(directions, np.float32)
    for k in range(bins):
        for n in range(count):
            for mic in range(mics):
                a, b = vectors[mic, n, k].real, vectors[mic, n, k].imag
                for d in range(directions):
                    cos, sin = steering[k, 0, mic, d], steering[k, 1, mic, d]
                    re[d] += a * cos + b * sin
                    im[d] += b * cos - a * sin
            for d in range(directions):
                powers[k, d] += re[d] * re[d] + im[d] * im[d]
                re[d] = im[d] = 0
    return powers


@kernel
def pair_powers(matrices: Floats, steering: Floats) -> Floats:
    """(bin, direction): a^H R a, for covariances R (re/im, mic, mic, bin) or their inverses.

    With few microphones this is less work than `beam_powers` of the frames that made R.
    """
    bins, _, mics, directions = steering.shape
    powers = np.empty((bins, directions), np.float32)
    total = np.empty(directions, np.float32)
    for k in range(bins):
        trace = np.float32(0)
        for mic in range(mics):
            trace += matrices[0, mic, mic, k]
        total[:] = trace / np.float32(2 * mics)
        for row in range(mics):
            for column in range(row):
                a, b = matrices[0, row, column, k], matrices[1, row, column, k]
                for d in range(directions):
                    cos, sin = steering[k, 0, column, d], steering[k, 1, column, d]
                    re, im = a * cos - b * sin, a * sin + b * cos
                    total[d] += steering[k, 0, row, d] * re + steering[k, 1, row, d] * im
        for d in range(directions):
            powers[k, d] = max(np.float32(0), np.float32(2) * total[d])
    return powers


@kernel
def phase_transform(spectra: Complexes) -> Complexes:
    """Each entry over its magnitude; 0 stays 0."""
    phases = spectra.copy()
    parts = phases.reshape(-1).view(np.float32)
    for n in range(phases.size):
        re, im = parts[2 * n], parts[2 * n + 1]
        scale = np.float32(1) / np.sqrt(re * re + im * im + np.float32(1e-30))
        parts[2 * n], parts[2 * n + 1] = re * scale, im * scale
    return phases


def music_spectra(matrices: Floats, steering: Floats) -> Floats:
    """(bin, direction): the pseudo-spectrum of one source in each bin, over its own maximum."""
    misfits = 1 - beam_powers(principal_vectors(matrices), steering)
    np.maximum(misfits, LEAST_MISFIT, out=misfits)
    return np.asarray(np.divide(misfits.min(axis=1, keepdims=True), misfits, out=misfits))
