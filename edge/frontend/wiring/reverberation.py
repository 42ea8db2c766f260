"""What reverberation shows: how far apart two channels' microphones are, and which is late.

A room's sound comes from all around, so a pair's correlation fills the lags from -d / c to d / c,
and none beyond (Cook et al., 1955). A late channel shifts that range, wherever the talker is.
Lengths and times are both in samples.
"""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.frontend.wiring.spectra import Speech, coherence
from hearwhere.edge.rig.shape import distances

_BAND_BINS = 4
_SPACING_STEP = 0.1  # pairs whose lengths round alike share a model
_STRETCH, _SLACK = 1.1, 0.1  # a pair may seem longer than it is: sound goes round a housing
_DIFFUSE_SHARE = 0.9
_ANISOTROPY, _MISMATCH = (
    0.05,
    0.012,
)  # variances: of the field over directions, of a band's coherence
_DIRECTIVE = 0.4  # the directivity at which a room's evidence counts half


class Reverberation:
    """The marginal likelihood of each pair's coherence in the decays of speech.

    The field is diffuse, plus a Gaussian process over the directions from which sound can come.
    """

    def __init__(self, speech: Speech, mics: Floats, signs: Floats) -> None:
        self._first, self._second = first, second = np.triu_indices(len(mics), 1)
        bands = len(speech.frequencies) // _BAND_BINS
        covariance = speech.decay_covariance[: bands * _BAND_BINS]
        cells = np.einsum("bii->b", covariance).real.reshape(bands, -1) + 1e-3
        frequencies = speech.frequencies[: cells.size].reshape(cells.shape)
        self._frequencies = (cells * frequencies).sum(axis=1) / cells.sum(axis=1)
        covariance = covariance.reshape(*cells.shape, len(mics), len(mics)).sum(axis=1)
        self._coherences = (coherence(covariance) * np.outer(signs, signs))[:, first, second].T

        steps, kinds = np.unique(np.round(distances(mics) / _SPACING_STEP), return_inverse=True)
        self._kinds, spacings = kinds.reshape(len(mics), -1), _SPACING_STEP * steps
        self._expected = np.sinc(np.outer(spacings / np.pi, self._frequencies))
        turns = np.outer((_STRETCH * spacings + _SLACK) / np.pi, self._frequencies)
        near, far = (np.sinc(turns[:, None] + side * turns[..., None]) for side in (-1, 1))
        scatter = 1 / cells.sum(axis=1)
        # Of the real parts and of the imaginary parts, which are independent.
        variances = _ANISOTROPY * np.stack([near + far, near - far], axis=1)
        variances += np.diag(_MISMATCH + scatter)
        self._precisions = np.linalg.inv(variances)
        self._log_volumes = np.linalg.slogdet(variances)[1].sum(axis=1)
        self.directivity = self._directivity(scatter)
        # The pairs of M microphones hold the evidence of only M - 1.
        self._weight = 2 / len(mics) / (1 + (self.directivity / _DIRECTIVE) ** 6)

    def delay_costs(self, delays: Floats) -> Floats:
        """-2 log likelihood (pair, delay), if a pair's first channel is late by that delay."""
        kinds = self._kinds[self._first, self._second]
        undone = self._coherences[:, None] * np.exp(1j * np.outer(delays, self._frequencies))
        return self._costs(undone, kinds)

    def order_costs(self) -> tuple[Floats, Ints]:
        """The same (pair, kind) for each kind of pair on the array, and the kinds (mic, mic)."""
        return self._costs(self._coherences[None], np.arange(len(self._expected))).T, self._kinds

    def _costs(self, coherences: Complexes, kinds: Ints) -> Floats:
        """(row, column) for coherences (row, column, band), where each row has its kind of pair."""
        errors = coherences - _DIFFUSE_SHARE * self._expected[kinds, None]
        parts = np.stack([errors.real, errors.imag], axis=1)
        squares = (parts @ self._precisions[kinds] * parts).sum(axis=(1, 3))
        return np.asarray(self._weight * (squares + self._log_volumes[kinds, None]))

    def _directivity(self, scatter: Floats) -> float:
        """From 0 for a diffuse field to 1 for a plane wave, or for too little to tell."""
        diffuse = self._expected[self._kinds[self._first, self._second]] ** 2
        weights = np.clip(0.8 - diffuse, 0, 1) / (scatter + 0.01)
        excess = (np.abs(self._coherences) ** 2 - diffuse - scatter) / (1.001 - diffuse)
        return float(np.sqrt(np.clip(((weights * excess).sum() + 5) / (weights.sum() + 5), 0, 1)))
