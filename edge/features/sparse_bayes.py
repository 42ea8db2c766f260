"""Multi-frequency sparse Bayesian learning, the baseline that SSLIDE takes from Gerstoft.

One power for each direction, shared by all frequencies, is fitted to the frames by fixed-point
steps. Each frequency's noise is what the strongest direction leaves unexplained.
"""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.beams import beam_powers, pair_powers
from hearwhere.edge.features.covariance import covariances
from hearwhere.edge.jit import kernel

PRUNED = 1e-4  # of the strongest direction's power
LEAST_NOISE = 1e-3  # of a microphone's power: keeps float32 well conditioned


def source_powers(spectra: Complexes, steering: Floats, iterations: int) -> Floats:
    """(bin, direction): the power of the posterior mean, for `unit_power` spectra."""
    mics = len(spectra)
    frames = spectra.transpose(2, 0, 1)
    beams = beam_powers(spectra, steering)
    gamma = beams.sum(axis=0) / beams.sum()  # the plain beamformer, at the power of the data
    noise = np.full(len(beams), 1 / mics, np.float32)
    for _ in range(iterations):
        gamma[gamma < PRUNED * gamma.max()] = 0
        inverse = np.linalg.inv(model_covariances(gamma, noise, steering))
        filtered = np.ascontiguousarray((inverse @ frames).transpose(1, 2, 0))
        heard = pair_powers(covariances(filtered), steering)
        planes = np.stack([inverse.real, inverse.imag]).transpose(0, 2, 3, 1)
        expected = pair_powers(np.ascontiguousarray(planes), steering)
        posterior_scale = gamma**2
        gamma *= heard.sum(axis=0) / expected.sum(axis=0)
        left = (1 - beams[:, gamma.argmax()]) / (mics - 1)
        noise = np.clip(left, LEAST_NOISE / mics, 1 / mics)
    return np.asarray(posterior_scale * heard)


@kernel
def model_covariances(gamma: Floats, noise: Floats, steering: Floats) -> Complexes:
    """(bin, mic, mic): noise I + A diag(gamma) A^H."""
    bins, _, mics, directions = steering.shape
    out = np.empty((bins, mics, mics), np.complex64)
    diagonal = gamma.sum() / mics
    for k in range(bins):
        for row in range(mics):
            out[k, row, row] = noise[k] + diagonal
            for column in range(row):
                re = im = np.float32(0)
                for d in range(directions):
                    a, b = steering[k, 0, row, d], steering[k, 1, row, d]
                    cos, sin = steering[k, 0, column, d], steering[k, 1, column, d]
                    re += gamma[d] * (a * cos + b * sin)
                    im += gamma[d] * (b * cos - a * sin)
                out[k, row, column], out[k, column, row] = complex(re, im), complex(re, -im)
    return out
