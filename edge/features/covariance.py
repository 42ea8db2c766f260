"""Spatial covariances of each bin, and what can be read from them without steering.

Matrices are (re/im, mic, mic, bin), so that loops over the bins vectorize.
"""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.jit import kernel

_SQUARINGS = 9  # the 512th power: an eigenvalue 2% under the largest keeps 3e-5 of its share


@kernel
def unit_power(spectra: Complexes) -> Complexes:
    """Spectra (mic, frame, bin) scaled so that the power in each bin sums to 1, unless it is 0."""
    mics, frames, bins = spectra.shape
    power = np.full(bins, 1e-30, np.float32)
    for mic in range(mics):
        for frame in range(frames):
            for k in range(bins):
                power[k] += spectra[mic, frame, k].real ** 2 + spectra[mic, frame, k].imag ** 2
    scaled: Complexes = spectra * (np.float32(1) / np.sqrt(power))
    return scaled


@kernel
def covariances(spectra: Complexes) -> Floats:
    """The sum of x x^H over the frames of spectra (mic, frame, bin)."""
    out = np.empty((2, len(spectra), len(spectra), spectra.shape[2]), np.float32)
    _gram(spectra.real.copy(), spectra.imag.copy(), out)
    return out


@kernel
def coherence(matrices: Floats) -> float:
    """Squared coherence between microphones, averaged so that loud bins count most.

    It is 1 for a lone source, and about 1 / frames for the microphones' own noise.
    """
    _, mics, _, bins = matrices.shape
    shared, most = 0.0, 1e-300
    for row in range(mics):
        for column in range(row):
            for k in range(bins):
                re, im = matrices[0, row, column, k], matrices[1, row, column, k]
                shared += np.float64(re) ** 2 + np.float64(im) ** 2
                most += np.float64(matrices[0, row, row, k]) * matrices[0, column, column, k]
    return shared / most


@kernel
def principal_vectors(matrices: Floats) -> Complexes:
    """(mic, 1, bin): the unit eigenvector of each largest eigenvalue, or 0 for a silent bin.

    Squaring a matrix again and again leaves u u^H. That runs on all bins at once, which a
    library's eigensolver does not; `benchmarks/own_kernels.py` compares them.
    """
    _, mics, _, bins = matrices.shape
    power, spare = matrices.copy(), np.empty_like(matrices)
    for _ in range(_SQUARINGS):
        _to_unit_trace(power)
        _gram(power[0], power[1], spare)
        power, spare = spare, power
    _to_unit_trace(power)
    vectors = np.empty((mics, 1, bins), np.complex64)
    for k in range(bins):
        best = 0
        for mic in range(mics):
            if power[0, mic, mic, k] > power[0, best, best, k]:
                best = mic
        for mic in range(mics):
            vectors[mic, 0, k] = complex(power[0, mic, best, k], power[1, mic, best, k])
    return unit_power(vectors)


@kernel
def _gram(re: Floats, im: Floats, out: Floats) -> None:
    """X X^H for each bin of X (mic, column, bin)."""
    mics, columns, bins = re.shape
    sum_re, sum_im = np.empty(bins, np.float32), np.empty(bins, np.float32)
    for row in range(mics):
        for other in range(row + 1):
            sum_re[:] = 0
            sum_im[:] = 0
            for n in range(columns):
                for k in range(bins):
                    a, b, c, d = re[row, n, k], im[row, n, k], re[other, n, k], im[other, n, k]
                    sum_re[k] += a * c + b * d
                    sum_im[k] += b * c - a * d
            for k in range(bins):
                out[0, other, row, k] = sum_re[k]
            for k in range(bins):
                out[0, row, other, k] = sum_re[k]
            for k in range(bins):
                out[1, other, row, k] = -sum_im[k]
            for k in range(bins):
                out[1, row, other, k] = sum_im[k]


@kernel
def _to_unit_trace(matrices: Floats) -> None:
    _, mics, _, bins = matrices.shape
    scale = np.full(bins, 1e-30, np.float32)
    for mic in range(mics):
        for k in range(bins):
            scale[k] += matrices[0, mic, mic, k]
    for k in range(bins):
        scale[k] = np.float32(1) / scale[k]
    for part in range(2):
        for row in range(mics):
            for column in range(mics):
                for k in range(bins):
                    matrices[part, row, column, k] *= scale[k]
