"""Small Hermitian matrices, one for each frequency bin.

Vectors are (re/im, row, bin) and matrices (re/im, row, column, bin), of which only the lower
triangle is used. With bins last and no interleaving, every loop vectorizes: LAPACK, called bin by
bin, takes longer than all the rest of a step.
"""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.voices.frames import BINS

TINY = np.float32(1e-18)  # far under any sound's power, and its square is still a normal number


@kernel
def gather(spectra: Complexes, rows: Ints, vectors: Floats, first: int) -> None:
    """Copy some rows of one frame's spectra (row, bin) into `vectors`, from row `first` on."""
    for index in range(len(rows)):
        row = spectra[rows[index]]
        re, im = vectors[0, first + index], vectors[1, first + index]
        for k in range(BINS):
            re[k], im[k] = row[k].real, row[k].imag


@kernel
def multiply(vectors: Floats, factors: Floats, sign: float) -> None:
    """Multiply the first rows by those of `factors`, or with a `sign` of -1 by their conjugates."""
    for row in range(factors.shape[1]):
        re, im, cos, sin = vectors[0, row], vectors[1, row], factors[0, row], factors[1, row]
        for k in range(BINS):
            turn = np.float32(sign) * sin[k]
            re[k], im[k] = re[k] * cos[k] - im[k] * turn, im[k] * cos[k] + re[k] * turn


@kernel
def mean_power(vectors: Floats, rows: int) -> Floats:
    """The mean squared magnitude of the first rows. It is never zero."""
    power, share = np.full(BINS, TINY), np.float32(1 / rows)
    for row in range(rows):
        re, im = vectors[0, row], vectors[1, row]
        for k in range(BINS):
            power[k] += share * (re[k] * re[k] + im[k] * im[k])
    return power


@kernel
def accumulate(matrices: Floats, keep: float, vectors: Floats, weights: Floats) -> None:
    """Scale the matrices by `keep`, and add the weighted outer products of two frames.

    `vectors` and `weights` have the frame as their first axis.
    """
    kept, scaled = np.float32(keep), np.empty((2, 2, BINS), np.float32)
    for i in range(matrices.shape[1]):
        for frame in range(2):
            for part in range(2):
                for k in range(BINS):
                    scaled[frame, part, k] = weights[frame, k] * vectors[frame, part, i, k]
        for j in range(i + 1):
            for k in range(BINS):
                matrices[0, i, j, k] = kept * matrices[0, i, j, k] + (
                    scaled[0, 0, k] * vectors[0, 0, j, k]
                    + scaled[0, 1, k] * vectors[0, 1, j, k]
                    + scaled[1, 0, k] * vectors[1, 0, j, k]
                    + scaled[1, 1, k] * vectors[1, 1, j, k]
                )
            for k in range(BINS):
                matrices[1, i, j, k] = kept * matrices[1, i, j, k] + (
                    scaled[0, 1, k] * vectors[0, 0, j, k]
                    - scaled[0, 0, k] * vectors[0, 1, j, k]
                    + scaled[1, 1, k] * vectors[1, 0, j, k]
                    - scaled[1, 0, k] * vectors[1, 1, j, k]
                )


@kernel
def cholesky(matrices: Floats, least: float) -> None:
    """Replace matrices by their factors L, but with the reciprocals of L's diagonal.

    Rounding may leave a pivot negative, so none is taken to be under `least`.
    """
    for j in range(matrices.shape[1]):
        for i in range(j, matrices.shape[1]):
            re, im, pivot = matrices[0, i, j], matrices[1, i, j], matrices[0, j, j]
            for m in range(j):
                a, b = matrices[0, i, m], matrices[1, i, m]
                c, d = matrices[0, j, m], matrices[1, j, m]
                for k in range(BINS):
                    re[k] -= a[k] * c[k] + b[k] * d[k]
                    im[k] -= b[k] * c[k] - a[k] * d[k]
            if i == j:
                for k in range(BINS):
                    re[k] = np.float32(1) / np.sqrt(max(re[k], np.float32(least)))
            else:
                for k in range(BINS):
                    re[k] *= pivot[k]
                    im[k] *= pivot[k]


@kernel
def substitute(factors: Floats, vectors: Floats, backward: bool) -> None:
    """Replace each vector x by L⁻¹x, or `backward` by L⁻ᴴx, with L from `cholesky`."""
    size, sign = factors.shape[1], np.float32(-1 if backward else 1)
    for step in range(size):
        i = size - 1 - step if backward else step
        re, im, pivot = vectors[0, i], vectors[1, i], factors[0, i, i]
        for m in range(i + 1, size) if backward else range(i):
            a, b = factors[0, max(i, m), min(i, m)], factors[1, max(i, m), min(i, m)]
            c, d = vectors[0, m], vectors[1, m]
            for k in range(BINS):
                re[k] -= a[k] * c[k] - sign * b[k] * d[k]
                im[k] -= a[k] * d[k] + sign * b[k] * c[k]
        for k in range(BINS):
            re[k] *= pivot[k]
            im[k] *= pivot[k]
