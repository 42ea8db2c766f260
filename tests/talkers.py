"""Synthetic voices at known places, and how cleanly a signal holds one of them."""

import functools
import io
import subprocess

import numpy as np
import soundfile
import soxr
from conftest import SENTENCES
from physics import RATE, SQUARE, at, record


@functools.cache
def _spoken(number):
    words = ["espeak-ng", "--stdout", "-v", ("en-us", "en-gb+f4")[number], SENTENCES[number]]
    audio, rate = soundfile.read(io.BytesIO(subprocess.check_output(words)))
    return 0.3 * soxr.resample(np.trim_zeros(audio), rate, RATE)


def talk(number, seconds, start=0.5, end=None):
    """One of two voices, which talks from `start` to `end`."""
    dry = np.zeros(round(seconds * RATE))
    span = dry[round(start * RATE) : None if end is None else round(end * RATE)]
    span[:] = np.resize(_spoken(number), len(span))
    return dry


def two_talkers(tables=None, seconds=5.0):
    """The audio and the dry voices. The second joins in a second after the first."""
    voices = talk(0, seconds), talk(1, seconds, start=1.5)
    return record(tables or {"array": [SQUARE]}, (voices[0], at(-30)), (voices[1], at(40))), voices


def lag(heard, dry):
    """In samples."""
    size = 2 * len(dry)
    cross = np.fft.rfft(heard, size) * np.fft.rfft(dry, size).conj()
    return int(np.fft.irfft(cross / (np.abs(cross) + 1e-12))[:2000].argmax())


def clarity_db(heard, dry, start=2.5, end=None):
    """Signal to distortion: what a short filter of `dry` explains of `heard`, over the rest."""
    span = slice(round(start * RATE), None if end is None else round(end * RATE))
    late = lag(heard[span], dry[span])
    shifted = np.array([np.roll(dry, late + tap)[span] for tap in range(-24, 25)]).T
    explained = shifted @ np.linalg.lstsq(shifted.T @ shifted, shifted.T @ heard[span])[0]
    return 10 * np.log10(
        (np.sum(explained**2) + 1e-30) / np.sum((heard[span] - explained) ** 2 + 1e-20)
    )
