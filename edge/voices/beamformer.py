"""One source's mask-based MVDR beamformer, with a post-filter.

It is convolutional, like WPD (Nakatani and Kinoshita, 2019): beside the microphones it takes the
previous frame of some, from which it cancels reverberation. The source's relative transfer function
comes from the bins of its mask, and the covariance to be minimized from the others.
"""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.voices.frames import BINS, RING, STEP_FRAMES
from hearwhere.edge.voices.hermitian import (
    TINY,
    accumulate,
    cholesky,
    gather,
    mean_power,
    multiply,
    substitute,
)
from hearwhere.edge.voices.masks import Mixture

_DELAYED_MICS = 3  # more cost much and gain little
_KEEP = 0.98  # of the statistics, each step
_PRIOR_FRAMES = 3.0  # how much data the steering vector is worth
_LOADING, _DIFFUSE_LOADING = 1e-4, 1e-2  # of the covariance's diagonal
# Loading by this share of the source's own power keeps it from being cancelled in a dry room.
_OWN_LOADING = 3e-3
_LEAST_MASK = 0.1
_MOST_GAIN = 3.0  # in power: a microphone that has just died upsets a superdirective filter


class Beamformer:
    """Listens with a `home` subarray, which gives the masks, and with `helpers` on its clock."""

    def __init__(self, home: Mixture, helpers: Ints) -> None:
        self.home = home
        spread = np.linspace(0, len(home.rows) - 1, min(len(home.rows), _DELAYED_MICS))
        self._now = np.concatenate([home.rows, helpers])
        self._before = home.rows[spread.round().astype(np.int64)]
        size = len(self._now) + len(self._before)
        self._covariance = np.zeros((2, size, size, BINS), np.float32)
        self._transfer = np.zeros((2, len(self._now), BINS), np.float32)

    def __call__(self, spectra: Complexes, frames: Ints, slot: int) -> Complexes:
        """Learn from frames of a `History`, and give the class `slot`'s sound in them.

        The result is (with/without the post-filter, frame, bin), and includes DC.
        """
        home, inputs = self.home, (spectra, frames, self._now, self._before)
        model = home.steering[slot], home.coherence, home.masks[slot]
        return _beamform(*inputs, *model, self._covariance, self._transfer)


@kernel
def _beamform(
    spectra: Complexes,
    frames: Ints,
    now: Ints,
    before: Ints,
    steering: Floats,
    coherence: Floats,
    masks: Floats,
    covariance: Floats,
    transfer: Floats,
) -> Complexes:
    vectors = np.empty((len(frames), 2, covariance.shape[1], BINS), np.float32)
    powers = np.empty((len(frames), BINS), np.float32)
    weights, loading = np.empty((STEP_FRAMES, BINS), np.float32), np.empty(BINS, np.float32)
    for index, frame in enumerate(frames):
        gather(spectra[frame], now, vectors[index], 0)
        gather(spectra[(frame - 1) % RING], before, vectors[index], len(now))
        power, mask = mean_power(vectors[index], len(coherence)), masks[frame]
        weight = weights[index % STEP_FRAMES]
        for k in range(BINS):
            # Loud bins count for less, as under a time-varying Gaussian model of the source.
            own = np.sqrt(np.sqrt(power[k] * (mask[k] + np.float32(0.1))))
            powers[index, k], weight[k] = power[k], (np.float32(1) - mask[k]) / own
            loading[k] = np.float32(_OWN_LOADING) * mask[k] * power[k] / own
        if power.sum() > 1e3 * TINY:  # digital silence would only wear the statistics away
            _learn_transfer(vectors[index], steering, mask, power, transfer)
            for row in range(covariance.shape[1]):
                for k in range(BINS):
                    covariance[0, row, row, k] += loading[k]
            if (index + 1) % STEP_FRAMES == 0:
                accumulate(covariance, _KEEP, vectors[index + 1 - STEP_FRAMES :], weights)
    filters = _mvdr(
        covariance, coherence, _transfer_function(transfer, steering, len(vectors[0, 0]))
    )
    out = np.zeros((2, len(frames), BINS + 1), np.complex64)
    for index, frame in enumerate(frames):
        _filter(filters, vectors[index], powers[index], masks[frame], out[0, index], out[1, index])
    return out


@kernel
def _learn_transfer(
    vectors: Floats, steering: Floats, mask: Floats, power: Floats, transfer: Floats
) -> None:
    """Correlate each microphone with the delay-and-sum beam, with the steering taken out."""
    aligned, beam = np.empty_like(transfer), np.zeros((2, BINS), np.float32)
    for part in range(2):
        for mic in range(aligned.shape[1]):
            for k in range(BINS):
                aligned[part, mic, k] = vectors[part, mic, k]
    multiply(aligned, steering, -1.0)
    keep, share = np.float32(_KEEP ** (1 / STEP_FRAMES)), np.float32(1 / steering.shape[1])
    for part in range(2):
        for mic in range(steering.shape[1]):
            for k in range(BINS):
                beam[part, k] += aligned[part, mic, k]
        for k in range(BINS):
            beam[part, k] *= share * mask[k] * mask[k] / power[k]
    for mic in range(aligned.shape[1]):
        a, b, re, im = aligned[0, mic], aligned[1, mic], transfer[0, mic], transfer[1, mic]
        for k in range(BINS):
            re[k] = keep * re[k] + a[k] * beam[0, k] + b[k] * beam[1, k]
        for k in range(BINS):
            im[k] = keep * im[k] + b[k] * beam[0, k] - a[k] * beam[1, k]


@kernel
def _transfer_function(transfer: Floats, steering: Floats, size: int) -> Floats:
    """The source as the home subarray's centre hears it. The inputs after the mics have none."""
    out, mics = np.zeros((2, size, BINS), np.float32), steering.shape[1]
    for mic in range(transfer.shape[1]):
        prior = np.float32(_PRIOR_FRAMES * (mic < mics))
        for k in range(BINS):
            out[0, mic, k] = transfer[0, mic, k] + prior
        for k in range(BINS):
            out[1, mic, k] = transfer[1, mic, k]
    multiply(out, steering, 1.0)
    scale = mean_power(out, mics)
    for k in range(BINS):
        scale[k] = np.float32(1) / np.sqrt(scale[k])
    for part in range(2):
        for mic in range(transfer.shape[1]):
            for k in range(BINS):
                out[part, mic, k] *= scale[k]
    return out


@kernel
def _mvdr(covariance: Floats, coherence: Floats, transfer: Floats) -> Floats:
    """Turn the transfer function h into R⁻¹h / hᴴR⁻¹h, with R loaded and scaled."""
    size, mics = covariance.shape[1], len(coherence)
    factors, scale = np.empty_like(covariance), np.full(BINS, TINY)
    for mic in range(mics):
        for k in range(BINS):
            scale[k] += covariance[0, mic, mic, k]
    for k in range(BINS):
        scale[k] = np.float32(mics) / scale[k]
    for i in range(size):
        for j in range(i + 1):
            for part in range(2):
                for k in range(BINS):
                    factors[part, i, j, k] = covariance[part, i, j, k] * scale[k]
            if i < mics:
                for k in range(BINS):
                    factors[0, i, j, k] += np.float32(_DIFFUSE_LOADING) * coherence[i, j, k]
        for k in range(BINS):  # another subarray may be far louder
            factors[0, i, i, k] += np.float32(_LOADING) * (np.float32(1) + factors[0, i, i, k])
    cholesky(factors, _LOADING)
    substitute(factors, transfer, False)
    scale = mean_power(transfer, size)
    substitute(factors, transfer, True)
    for k in range(BINS):
        scale[k] = np.float32(1 / size) / scale[k]
    for part in range(2):
        for i in range(size):
            for k in range(BINS):
                transfer[part, i, k] *= scale[k]
    return transfer


@kernel
def _filter(
    filters: Floats,
    vectors: Floats,
    power: Floats,
    mask: Floats,
    filtered: Complexes,
    unfiltered: Complexes,
) -> None:
    re, im = np.zeros(BINS, np.float32), np.zeros(BINS, np.float32)
    for i in range(filters.shape[1]):
        a, b, c, d = filters[0, i], filters[1, i], vectors[0, i], vectors[1, i]
        for k in range(BINS):
            re[k] += a[k] * c[k] + b[k] * d[k]
            im[k] += a[k] * d[k] - b[k] * c[k]
    gain = np.empty(BINS, np.float32)
    for k in range(BINS):
        most = np.float32(_MOST_GAIN) * power[k]
        limit = np.sqrt(most / max(re[k] * re[k] + im[k] * im[k], most))
        re[k], im[k] = re[k] * limit, im[k] * limit
        gain[k] = np.sqrt(np.sqrt(max(mask[k], np.float32(_LEAST_MASK))))
    for k in range(BINS):
        unfiltered[k + 1] = complex(re[k], im[k])
        filtered[k + 1] = complex(re[k] * gain[k], im[k] * gain[k])
