"""Time-frequency masks, from an online complex angular central Gaussian mixture.

The cACGMM (Ito, Araki and Nakatani, 2016) has a class for each source and one for the rest, with
weights for each frame. A source's prior is its steering vector plus some diffuse sound, so classes
cannot swap between bins. Its statistics are kept with the steering taken out, so that they turn
with a talker who walks or a rig that turns.
"""

from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances
from hearwhere.edge.voices.frames import BINS, FRAME, RING, STEP_FRAMES
from hearwhere.edge.voices.hermitian import (
    TINY,
    accumulate,
    cholesky,
    gather,
    mean_power,
    multiply,
    substitute,
)

_KEEP = 0.99  # of the statistics, each step
_PRIOR_FRAMES, _REST_PRIOR_FRAMES = 15.0, 50.0  # how much data a prior is worth
_DIFFUSE_SHARE = 0.3  # of a source's prior
_INCOHERENT_SHARE = 0.02  # of diffuse sound: no two microphones are quite alike
_SPEECH_BINS = 320  # up to 5 kHz; these decide each frame's weights
PRESENT = 0.3  # a source with this share of those bins is sounding
_STILL_M = 0.0005  # a change of path that needs no new steering vector


class Mixture(NamedTuple):
    """One subarray's model. Classes are the separator's slots, and then the rest."""

    rows: Ints  # (mic,) in `History.spectra`
    radians_a_metre: float  # in the first bin
    coherence: Floats  # (mic, mic, bin) of diffuse sound
    leads: Floats  # (class, mic) metres, for which `steering` was made
    steering: Floats  # (class, re/im, mic, bin)
    scatter: Floats  # (class, re/im, mic, mic, bin)
    masks: Floats  # (class, frame, bin), in a ring like that of `History`
    presence: Floats  # (class, frame): each mask's mean over the bins of speech
    levels: Floats  # (class, frame): the amplitude under each mask, summed over those bins


def new_mixture(rig: Rig, rows: Ints, slots: int) -> Mixture:
    """For some of the rig's microphones, with nothing learnt."""
    radians_a_metre, mics = 2 * np.pi * RATE_HZ / FRAME / rig.speed_of_sound, len(rows)
    radians = radians_a_metre * distances(rig.mics[rows])[..., None] * np.arange(1, BINS + 1)
    coherence = (1 - _INCOHERENT_SHARE) * np.sinc(radians / np.pi)
    coherence[range(mics), range(mics)] = 1
    steering = np.zeros((slots + 1, 2, mics, BINS), np.float32)
    steering[:, 0] = 1
    return Mixture(
        rows,
        radians_a_metre,
        coherence.astype(np.float32),
        np.zeros((slots + 1, mics)),
        steering,
        np.zeros((slots + 1, 2, mics, mics, BINS), np.float32),
        np.zeros((slots + 1, RING, BINS), np.float32),
        *np.zeros((2, slots + 1, RING), np.float32),
    )


@kernel
def update_masks(
    rows: Ints,
    radians_a_metre: float,
    coherence: Floats,
    steered_to: Floats,
    steering: Floats,
    scatter: Floats,
    masks: Floats,
    presence: Floats,
    levels: Floats,
    spectra: Complexes,
    frames: Ints,
    leads: Floats,
) -> None:
    """One EM step of a `Mixture`, whose fields come first, for each step's worth of `frames`.

    `leads` (slot, row) is how much shorter each source's path is to a microphone than to its
    subarray's centre, or NaN if it is absent.
    """
    mics, rest = len(rows), len(leads)
    classes = np.array([n for n in range(rest + 1) if n == rest or not np.isnan(leads[n, rows[0]])])
    for slot in classes[:-1]:
        _steer(leads[slot], rows, radians_a_metre, steered_to[slot], steering[slot])
    heard = np.empty((STEP_FRAMES, 2, mics, BINS), np.float32)
    aligned, factors = np.empty_like(heard), np.empty((2, mics, mics, BINS), np.float32)
    shares = np.empty((len(classes), STEP_FRAMES, BINS), np.float32)
    forms, amplitudes = np.empty_like(shares), np.empty((STEP_FRAMES, BINS), np.float32)
    for first in range(0, len(frames), STEP_FRAMES):
        own, sounding = frames[first : first + STEP_FRAMES], False
        for frame in range(STEP_FRAMES):
            gather(spectra[own[frame]], rows, heard[frame], 0)
            sounding |= _normalize(heard[frame], amplitudes[frame])
        for index, slot in enumerate(classes):
            _shape(scatter[slot], steering[slot], coherence, slot == rest, factors)
            cholesky(factors, 1e-5)
            _align(heard, steering[slot], aligned)
            for frame in range(STEP_FRAMES):
                _likelihood(factors, aligned[frame], shares[index, frame], forms[index, frame])
        for frame in range(STEP_FRAMES):
            place = own[frame]
            for slot in range(rest + 1):
                masks[slot, place] = presence[slot, place] = levels[slot, place] = 0
            _posterior(shares, frame, classes, place, masks, presence)
            for slot in classes:
                levels[slot, place] = _weighted_sum(amplitudes[frame], masks[slot, place])
        for index, slot in enumerate(classes):
            if sounding:
                for frame in range(STEP_FRAMES):
                    mask, form = masks[slot, own[frame]], forms[index, frame]
                    for k in range(BINS):
                        form[k] = mask[k] / form[k]
                _align(heard, steering[slot], aligned)
                accumulate(scatter[slot], _KEEP, aligned, forms[index])


@kernel
def _steer(leads: Floats, rows: Ints, radians_a_metre: float, old: Floats, out: Floats) -> None:
    for mic in range(len(rows)):
        if abs(leads[rows[mic]] - old[mic]) > _STILL_M:
            old[mic] = leads[rows[mic]]
            re, im, done = out[0, mic], out[1, mic], 1
            re[0], im[0] = np.cos(radians_a_metre * old[mic]), np.sin(radians_a_metre * old[mic])
            while done < BINS:  # the bins so far, times the last of them, are as many again
                cos, sin, next_re, next_im = re[done - 1], im[done - 1], re[done:], im[done:]
                for k in range(done):
                    next_re[k], next_im[k] = re[k] * cos - im[k] * sin, im[k] * cos + re[k] * sin
                done *= 2


@kernel
def _normalize(vectors: Floats, amplitudes: Floats) -> bool:
    """Scale each bin by its RMS, which is noted; whether the frame is more than digital silence."""
    scale = mean_power(vectors, vectors.shape[1])
    sounding = scale[:_SPEECH_BINS].sum() > 1e3 * TINY
    for k in range(BINS):
        amplitudes[k] = np.sqrt(scale[k])
        scale[k] = np.float32(1) / amplitudes[k]
    for part in range(2):
        for mic in range(vectors.shape[1]):
            for k in range(BINS):
                vectors[part, mic, k] *= scale[k]
    return bool(sounding)


@kernel
def _weighted_sum(values: Floats, weights: Floats) -> float:
    total = np.float32(0)
    for k in range(_SPEECH_BINS):
        total += values[k] * weights[k]
    return float(total)


@kernel
def _align(vectors: Floats, steering: Floats, out: Floats) -> None:
    source, target = vectors.ravel(), out.ravel()
    for n in range(source.size):
        target[n] = source[n]
    for frame in range(len(out)):
        multiply(out[frame], steering, -1.0)


@kernel
def _shape(
    scatter: Floats, steering: Floats, coherence: Floats, is_rest: bool, out: Floats
) -> None:
    """A class's shape matrix: its prior plus its statistics, scaled to a mean diagonal of 1."""
    mics, frames = len(coherence), _REST_PRIOR_FRAMES if is_rest else _PRIOR_FRAMES
    diffuse = np.float32(frames * (1.0 if is_rest else _DIFFUSE_SHARE))
    direct, scale = np.float32(frames) - diffuse, np.full(BINS, np.float32(frames * mics))
    for i in range(mics):
        for k in range(BINS):
            scale[k] += scatter[0, i, i, k]
    for k in range(BINS):
        scale[k] = np.float32(mics) / scale[k]
    for i in range(mics):
        for j in range(i + 1):
            a, b, c, d = steering[0, i], steering[1, i], steering[0, j], steering[1, j]
            for k in range(BINS):
                prior = direct + diffuse * coherence[i, j, k] * (a[k] * c[k] + b[k] * d[k])
                out[0, i, j, k] = scale[k] * (scatter[0, i, j, k] + prior)
            for k in range(BINS):
                prior = diffuse * coherence[i, j, k] * (a[k] * d[k] - b[k] * c[k])
                out[1, i, j, k] = scale[k] * (scatter[1, i, j, k] + prior)


@kernel
def _likelihood(factors: Floats, vectors: Floats, density: Floats, form: Floats) -> None:
    """The quadratic form q = zᴴB⁻¹z / M, and the density 1 / (det B q^M). It overwrites z."""
    substitute(factors, vectors, False)
    power = mean_power(vectors, vectors.shape[1])
    for k in range(BINS):
        form[k] = max(power[k], np.float32(0.1))  # which only silence is under
        density[k], power[k] = 1, np.float32(1) / form[k]
    for mic in range(vectors.shape[1]):
        pivot = factors[0, mic, mic]
        for k in range(BINS):
            density[k] = max(density[k] * pivot[k] * pivot[k] * power[k], TINY)


@kernel
def _posterior(
    densities: Floats, frame: int, classes: Ints, place: int, masks: Floats, presence: Floats
) -> None:
    """Fill in one frame's masks. The classes' weights are the means of the masks without any."""
    weights, total = np.ones(len(classes), np.float32), np.empty(BINS, np.float32)
    for _ in range(2):
        total[:] = 0
        for index in range(len(classes)):
            weight, density = weights[index], densities[index, frame]
            for k in range(BINS):
                total[k] += weight * density[k]
        for index, slot in enumerate(classes):
            weight, density, mask = weights[index], densities[index, frame], masks[slot, place]
            for k in range(BINS):
                mask[k] = max(weight * density[k] / total[k], np.float32(1e-6))
            mean = np.float32(0)
            for k in range(_SPEECH_BINS):
                mean += mask[k]
            weights[index] = presence[slot, place] = mean / _SPEECH_BINS
