"""Cleaning FS-GCC matrices by their first singular vectors: without noise, the rank is one."""

from dataclasses import replace
from functools import cache

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.fsgcc import Bands


def rank_one(matrices: Complexes) -> Floats:
    """The nearest matrices (..., band, lag) of rank one, with each band turned to peak at phase 0.

    The turn matters: a singular vector's phase is arbitrary, and so would its real part be.
    """
    mixes = np.linalg.eigh(matrices @ matrices.conj().swapaxes(-1, -2))[1][..., -1:]
    shapes = mixes.conj().swapaxes(-1, -2) @ matrices
    peaks = np.take_along_axis(shapes, np.abs(shapes).argmax(axis=-1, keepdims=True), axis=-1)
    turned = (shapes * peaks.conj() / (np.abs(peaks) + np.float32(1e-20))).real
    return np.asarray(np.abs(mixes) * turned)


def band_weights(bands: Bands, cross: Complexes) -> Floats:
    """(..., band, 1) for the weighted SVD: 1 for a lone delay, and about 0 for noise.

    All bands have the same energy, so the more that one is spread over lags, the greater is its
    mean magnitude. The mean must span the whole frame: near the peak, a clean band's is greater.
    """
    whole, clean, noisy = _levels(bands.frame, bands.width, bands.hop, bands.count)
    sizes = np.abs(whole.matrices(cross))
    # Bins that were left out as silent lower the mean too, so take it at full energy.
    energy = np.sqrt(np.square(sizes).mean(axis=-1, keepdims=True))
    evenness = sizes.mean(axis=-1, keepdims=True) / (energy + np.float32(1e-20))
    return np.asarray(np.maximum((noisy - evenness) / (noisy - clean), 0) * (energy > 0))


@cache
def _levels(frame: int, width: int, hop: int, count: int) -> tuple[Bands, float, float]:
    """Bands that span the frame, and mean over RMS magnitude for a clean band and for noise."""
    whole = Bands(frame, width, hop, count, columns=width, stride=frame // width)
    envelope = replace(whole, columns=frame, stride=1).envelopes(np.zeros(()))
    rayleigh = float(np.sqrt(np.pi) / 2)
    return whole, float(envelope.mean() / np.sqrt(np.square(envelope).mean())), rayleigh
