"""Cross-correlation with the phase transform (GCC-PHAT), for pairs of microphones.

A pair's delay is positive when its first microphone hears the sound later than its second.
"""

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.jit import kernel

# Whitening would raise rounding errors and leakage to the level of sound, and both correlate.
RELATIVE_FLOOR, ABSOLUTE_FLOOR = 1e-7, 1e-12


@kernel
def phat(spectra: Complexes, pairs: Ints, pool: int) -> Complexes:
    """The phase (pair, frame // pool, bin) of cross-spectra, each summed over `pool` frames.

    `spectra` is (mic, frame, bin) and `pairs` is (pair, 2).
    """
    _, frames, bins = spectra.shape
    out = np.zeros((len(pairs), frames // pool, bins), np.complex64)
    sizes = np.empty(bins, np.float32)
    for pair in range(len(pairs)):
        first, second = spectra[pairs[pair, 0]], spectra[pairs[pair, 1]]
        for group in range(frames // pool):
            cross = out[pair, group]
            for frame in range(group * pool, (group + 1) * pool):
                for k in range(bins):
                    cross[k] += first[frame, k] * np.conj(second[frame, k])
            for k in range(bins):
                sizes[k] = np.sqrt(np.float64(cross[k].real) ** 2 + np.float64(cross[k].imag) ** 2)
            floor = np.float32(RELATIVE_FLOOR * sizes.mean() + ABSOLUTE_FLOOR)
            for k in range(bins):
                cross[k] *= np.float32(1) / (sizes[k] + floor)
    return out


def correlate(cross: Complexes, reach: int, fine: int = 1) -> Floats:
    """The correlations of one-sided `cross` (..., bin) at lags -reach / fine to reach / fine.

    A lone delay that fills the spectrum peaks at 1.
    """
    whole = scipy.fft.irfft(cross, 2 * (cross.shape[-1] - 1) * fine)
    return np.asarray(whole[..., np.arange(-reach, reach + 1)] * np.float32(fine))


@kernel
def interpolate(curve: Floats, places: Floats, out: Floats) -> None:
    """`curve` at fractional indices, by Catmull-Rom cubics: straight lines would snap to knots."""
    last = curve.size - 1
    for n in range(places.size):
        place = min(max(places[n], 0.0), last)
        knot = int(place)
        t = place - knot
        a, b = curve[max(knot - 1, 0)], curve[knot]
        c, d = curve[min(knot + 1, last)], curve[min(knot + 2, last)]
        out[n] = b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
