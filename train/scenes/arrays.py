"""Random microphone arrays, and the ways in which real microphones differ from ideal ones."""

import numpy as np
import scipy.fft
from scipy.spatial.transform import Rotation

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.rig.shape import COMPACT_M, distances


def line(count: int, spacing_m: float) -> Floats:
    """A uniform line along y."""
    return np.outer(np.arange(count) - (count - 1) / 2, [0, spacing_m, 0])


def ring(count: int, radius_m: float) -> Floats:
    """A level circle."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.stack([radius_m * np.cos(angles), radius_m * np.sin(angles), 0 * angles], axis=1)


def random_array(rng: np.random.Generator) -> Floats:
    """A compact line, ring or cloud of microphones (mic, 3) about the origin, turned at random."""
    while True:
        shape = rng.choice(["line", "uneven", "ring", "cloud"], p=[0.55, 0.07, 0.32, 0.06])
        count = rng.choice([2, 3, 4, 5, 6, 8, 12], p=[0.07, 0.07, 0.58, 0.07, 0.1, 0.08, 0.03])
        if shape == "ring" and count > 2:
            mics = ring(count, np.exp(rng.uniform(np.log(0.025), np.log(0.05 + 0.008 * count))))
        elif shape == "cloud":
            mics = rng.standard_normal((count, 3)) * rng.uniform(0.015, 0.06)
        else:
            widest = 0.3 if count == 2 else 0.1
            mics = line(count, np.exp(rng.uniform(np.log(0.018), np.log(widest))))
            mics[:, 1] += (shape == "uneven") * rng.uniform(-0.4, 0.4, count) * np.ptp(mics) / count
        gaps = distances(mics)[np.triu_indices(count, 1)]
        if gaps.min() > 0.01 and gaps.max() <= COMPACT_M:
            turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
            return np.asarray(turn.apply(mics - mics.mean(axis=0)))


def mismatch(rng: np.random.Generator, audio: Floats, severity: float = 1.0) -> Floats:
    """Give each microphone its own gain, delay and ripple, as parts and housings do.

    At severity 1 the deviations are 1 dB and 2 us, with ripple that grows to 1 dB and 7 degrees.
    """
    mics, count = audio.shape
    size = scipy.fft.next_fast_len(count + 256, real=True)
    frequencies = scipy.fft.rfftfreq(size, 1 / RATE_HZ)
    knots = np.linspace(0, RATE_HZ / 2, 9)
    ripple = 0.115 * (rng.standard_normal((mics, 9, 2)) @ [1, 1j]) * knots / knots[-1]
    logs = ripple + 0.115 * rng.standard_normal((mics, 1))
    logs += 2j * np.pi * knots * rng.normal(0, 2e-6, (mics, 1))
    responses = [np.interp(frequencies, knots, np.exp(severity * log)) for log in logs]
    spectra = scipy.fft.rfft(audio, size) * np.array(responses, np.complex64)
    return np.asarray(scipy.fft.irfft(spectra, size)[:, :count], np.float32)


def clipped(rng: np.random.Generator, audio: Floats) -> Floats:
    """As if the gain were up to 26 dB too high."""
    limit = np.abs(audio).max() * 10 ** -rng.uniform(0.1, 1.3)
    return np.asarray(np.clip(audio, -limit, limit), np.float32)


def narrowband(audio: Floats) -> Floats:
    """As if recorded at 8 kHz."""
    spectra = scipy.fft.rfft(audio)
    spectra[:, int(0.47 * spectra.shape[1]) :] *= 1e-4
    return np.asarray(scipy.fft.irfft(spectra, audio.shape[1]), np.float32)
