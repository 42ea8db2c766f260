"""Whitening each bin against reverberation and the learnt background.

Reverberation reaches close microphones almost in phase, like a talker at broadside, and a fan looks
like a talker where it stands. After whitening by their covariance, neither favours a direction.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.shape import distances

_LOADING = 0.03  # microphones' own noise and mismatch, relative to the diffuse field
_HISS_MARGIN = 3.0
_DIFFUSE_SHARE = 0.15  # of the mean power, taken to be reverberation


class Whitener:
    """Whitening matrices, and the unit steering vectors that go with them.

    Complex arrays are split into real and imaginary planes, which lets their loops vectorize.
    """

    def __init__(self, mics: Floats, wavenumbers: Floats, leads_m: Floats) -> None:
        coherence = np.sinc(wavenumbers[:, None, None] * distances(mics) / np.pi)
        self._diffuse = coherence + _LOADING * np.eye(len(mics))
        phases = (wavenumbers[:, None, None] * leads_m).astype(np.float32)
        self._plane_waves = np.stack([np.cos(phases), np.sin(phases)], axis=1)
        self.steering = np.zeros_like(self._plane_waves)  # (bin, re/im, mic, direction)
        self.matrices = np.zeros((2, len(mics), len(mics), len(wavenumbers)), np.float32)
        self.state = self._diffuse, self._plane_waves, self.matrices, self.steering  # for `adapt`


@kernel
def adapt(
    noise: Floats,
    mean_power: Floats,
    floor: Floats,
    diffuse: Floats,
    plane_waves: Floats,
    matrices: Floats,
    steering: Floats,
    first_bin: int,
    stride: int,
) -> None:
    """Bring every `stride`th bin up to date with the background's covariance, `noise`."""
    bins, _, mics, directions = steering.shape
    lower, inverse = np.zeros((mics, mics), np.complex128), np.zeros((mics, mics), np.complex128)
    norms = np.empty(directions, np.float32)
    # Until the covariance accounts for the lowest floor, that is taken for the microphones' hiss.
    lowest = 2 + np.argmin(floor[2 : bins * 7 // 8])
    hiss = _HISS_MARGIN * max(floor[lowest] - noise[0, 0, 0, lowest], 0.0)
    for k in range(first_bin, bins, stride):
        scale, trace = 1 / (_DIFFUSE_SHARE * mean_power[k] + 1e-30), 0.0
        # The Cholesky factor and its inverse, a row at a time. LAPACK's are slow on cold caches.
        for row in range(mics):
            for column in range(row + 1):
                entry = complex(noise[0, row, column, k], noise[1, row, column, k])
                entry = (entry + hiss * (row == column)) * scale + diffuse[k, row, column]
                trace += entry.real * (row == column)
                for n in range(column):
                    entry -= lower[row, n] * lower[column, n].conjugate()
                if row == column:
                    lower[row, row] = np.sqrt(max(entry.real, _LOADING))
                else:
                    lower[row, column] = entry * inverse[column, column].real
            inverse[row, row] = 1 / lower[row, row].real
            for column in range(row):
                entry = 0j
                for n in range(column, row):
                    entry -= lower[row, n] * inverse[n, column]
                inverse[row, column] = entry * inverse[row, row].real
        if not np.isfinite(trace):  # samples far beyond full scale have overflowed
            continue
        norms[:] = 0
        for row in range(mics):
            re, im = steering[k, 0, row], steering[k, 1, row]
            re[:] = 0
            im[:] = 0
            for column in range(row + 1):
                entry = inverse[row, column] * np.sqrt(trace / mics)
                a, b = np.float32(entry.real), np.float32(entry.imag)
                matrices[0, row, column, k], matrices[1, row, column, k] = a, b
                cos, sin = plane_waves[k, 0, column], plane_waves[k, 1, column]
                for d in range(directions):
                    re[d] += a * cos[d] - b * sin[d]
                    im[d] += a * sin[d] + b * cos[d]
            for d in range(directions):
                norms[d] += re[d] * re[d] + im[d] * im[d]
        for d in range(directions):
            norms[d] = np.float32(1) / np.sqrt(norms[d])
        for part in range(2):
            for row in range(mics):
                for d in range(directions):
                    steering[k, part, row, d] *= norms[d]


@kernel
def whiten(matrices: Floats, stft: Floats, out: Floats) -> None:
    """Whiten spectra (re/im, mic, frame, bin)."""
    _, mics, frames, bins = stft.shape
    out[:] = 0
    for row in range(mics):
        for column in range(row + 1):
            for frame in range(frames):
                for k in range(bins):
                    a, b = matrices[0, row, column, k], matrices[1, row, column, k]
                    re, im = stft[0, column, frame, k], stft[1, column, frame, k]
                    out[0, row, frame, k] += a * re - b * im
                    out[1, row, frame, k] += a * im + b * re
