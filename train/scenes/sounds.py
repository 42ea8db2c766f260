"""Synthetic sounds and noise fields, at unit RMS."""

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import RATE_HZ, Bools, Floats
from hearwhere.edge.rig.shape import distances
from hearwhere.train.scenes.corpus import Corpus


def unit(signal: Floats) -> Floats:
    """Scaled to an RMS of one."""
    return np.asarray(signal / (signal.std() + 1e-12), np.float32)


def gain(level_db: float) -> float:
    """Decibels as a factor of amplitude."""
    return float(10 ** (level_db / 20))


def colour(rng: np.random.Generator, signal: Floats, tilt_db: float, bumps_db: float) -> Floats:
    """Filter the last axis by `tilt_db` an octave, with random bumps."""
    size = scipy.fft.next_fast_len(signal.shape[-1], real=True)
    octaves = np.log2(np.maximum(scipy.fft.rfftfreq(size, 1 / RATE_HZ), 100) / 100)
    levels = tilt_db * octaves + np.interp(octaves, np.arange(8), rng.normal(0, bumps_db, 8))
    spectrum = scipy.fft.rfft(signal, size) * (10 ** (levels / 20)).astype(np.float32)
    return unit(scipy.fft.irfft(spectrum, size)[..., : signal.shape[-1]])


def hiss(rng: np.random.Generator, count: int) -> Floats:
    """Noise between white and brown."""
    return colour(rng, rng.standard_normal(count, np.float32), rng.uniform(-6, 1), 3)


def tone(rng: np.random.Generator, count: int, pitch_hz: float, harmonics: int) -> Floats:
    """A pitch that wavers a little, with overtones."""
    time = np.arange(count) / RATE_HZ
    waver = rng.uniform(0, 0.004) * np.sin(2 * np.pi * rng.uniform(0.2, 3) * time)
    phase = 2 * np.pi * pitch_hz * np.cumsum(1 + waver) / RATE_HZ
    orders = np.arange(1, min(harmonics, int(7800 / pitch_hz)) + 1)
    levels, shifts = rng.uniform(0.2, 1, len(orders)) / orders, rng.uniform(0, 7, (len(orders), 1))
    return unit(
        levels @ np.sin(((orders[:, None] * phase + shifts) % (2 * np.pi)).astype(np.float32))
    )


def machine(rng: np.random.Generator, count: int, noises: Corpus) -> Floats:
    """A fan or motor: hiss with a whine that wanders and throbs, or a recording as it is."""
    if noises.files and rng.random() < 0.4:
        return noises.excerpt(rng, count / RATE_HZ)
    pitch_hz, time = np.exp(rng.uniform(np.log(50), np.log(1500))), np.arange(count) / RATE_HZ
    whine = tone(rng, count, pitch_hz, int(rng.integers(1, 12))) * gain(rng.uniform(-20, 8))
    wander = rng.uniform(0, 0.15) * np.sin(2 * np.pi * rng.uniform(0.1, 1.5) * time)
    throb = rng.uniform(0, 0.5) ** 2 * np.sin(2 * np.pi * rng.uniform(10, 120) * time)
    return unit((hiss(rng, count) + whine) * (1 + wander + throb))


def clap(rng: np.random.Generator, count: int) -> Floats:
    """A burst of noise that dies within milliseconds."""
    decay = np.exp(-np.arange(count) / (rng.uniform(0.001, 0.015) * RATE_HZ))
    return unit(hiss(rng, count) * decay)


def beeps(rng: np.random.Generator, count: int) -> Floats:
    """An alarm: a tone that may switch on and off."""
    time = np.arange(count) / RATE_HZ
    period = rng.uniform(0.2, 2.5)
    edges = np.minimum(time % period, 0.6 * period - time % period) / rng.uniform(0.001, 0.02)
    pitch = np.exp(rng.uniform(np.log(400), np.log(4000)))
    return unit(tone(rng, count, pitch, int(rng.integers(1, 4))) * np.clip(edges, 0, 1))


def music(rng: np.random.Generator, count: int) -> Floats:
    """Plucked notes of a scale that ring into each other, with a cymbal on some beats."""
    beat, ring = round(rng.uniform(0.18, 0.4) * RATE_HZ), RATE_HZ
    time, tune = np.arange(ring) / RATE_HZ, np.zeros(count + ring)
    for start in range(0, count, beat):
        pitch_hz = 220 * 2 ** (rng.choice([0, 2, 4, 7, 9, 12, 14, 16]) / 12)
        note = tone(rng, ring, pitch_hz, 12) * np.minimum(time / 0.005, 1) * np.exp(-time / 0.25)
        cymbal = hiss(rng, ring) * np.exp(-time / 0.04) * (rng.random() < 0.4)
        tune[start : start + ring] += note + 0.5 * cymbal
    return unit(tune[:count])


def diffuse_noise(rng: np.random.Generator, mics: Floats, count: int) -> Floats:
    """Coloured noise (mic, sample) from all directions at once."""
    size = scipy.fft.next_fast_len(count, real=True)
    white = scipy.fft.rfft(rng.standard_normal((len(mics), size), np.float32))
    bands = np.array_split(np.arange(white.shape[1]), 128)
    for band in bands:
        values, vectors = np.linalg.eigh(
            np.sinc(band.mean() * RATE_HZ / size * distances(mics) / 171.5)
        )
        white[:, band] = (vectors * np.sqrt(np.abs(values))) @ vectors.T @ white[:, band]
    return colour(rng, scipy.fft.irfft(white, size)[:, :count], rng.uniform(-6, 0), 3)


def with_sensor_noise(rng: np.random.Generator, audio: Floats, snr_db: float) -> Floats:
    """`audio` plus white noise that is independent between microphones."""
    noise = rng.standard_normal(audio.shape, np.float32)
    return np.asarray(audio + noise * (audio.std() * gain(-snr_db)), np.float32)


def sounding(signal: Floats, step: int) -> Bools:
    """Whether a dry signal is within 25 dB of its loud parts, for each `step` samples."""
    power = np.square(signal[: len(signal) // step * step]).reshape(-1, step).mean(axis=1)
    loud = np.quantile(power[power > 0], 0.9) if power.any() else np.inf
    return np.asarray(power > loud * 10**-2.5)
