"""The dry sounds of training scenes, at unit RMS: voices, and everything else."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.fft
import soxr
from scipy.signal import butter, sosfilt

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.corpus import (
    NO_FILES,
    NO_LIBRARY,
    Corpus,
    Library,
    Split,
    noise_corpus,
    sound_library,
    speech_corpus,
)
from hearwhere.train.scenes.sounds import colour, gain, unit


@dataclass(frozen=True)
class Recordings:
    """All that scenes draw on."""

    speech: Corpus
    noises: Corpus = NO_FILES
    library: Library = NO_LIBRARY


def read_recordings(
    speech: Path, noise: Path | None, library: Path | None, split: Split
) -> Recordings:
    """One side of the split of each folder."""
    return Recordings(
        speech_corpus(speech, split), noise_corpus(noise, split), sound_library(library, split)
    )


def voice(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """Speech. Some is played faster or slower, as if by a child or a larger person."""
    other = recordings.library.voice
    corpus = other if other.files and rng.random() < 0.3 else recordings.speech
    speed = rng.uniform(0.88, 1.25) if rng.random() < 0.4 else 1.0
    return colour(rng, _excerpt(rng, corpus, count, speed), rng.normal(0, 1.3), 2.5)


def non_voice(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """Music, an animal, impacts, an alarm or a machine."""
    makers = (music, animal, impacts, alarm, pulses, restless_machine)
    make = makers[rng.choice(len(makers), p=[0.38, 0.26, 0.14, 0.06, 0.03, 0.13])]
    return colour(rng, make(rng, count, recordings), rng.normal(0.5, 1.5), 2.5)


def music(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """A recording in any key, or plucked notes."""
    if recordings.library.music.files and rng.random() < 0.92:
        return _excerpt(rng, recordings.library.music, count, 2 ** rng.uniform(-0.25, 0.5))
    return sounds.music(rng, count)


def animal(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """Recorded calls, or whistles."""
    corpus = recordings.library.animal
    if corpus.files and rng.random() < 0.9:
        return _events(rng, count, _recorded(rng, corpus, count), 0.4)
    time = np.arange(round(rng.uniform(0.05, 0.7) * RATE_HZ)) / RATE_HZ
    glide = np.interp(time, np.linspace(0, time[-1], 4), rng.normal(0, 0.2, 4))
    phase = 2 * np.pi * np.cumsum(rng.uniform(600, 3000) * np.exp(glide)) / RATE_HZ
    call = np.tanh(rng.uniform(0.1, 3) * np.sin(phase) + rng.random()) - 0.3
    return _events(rng, count, call * np.sin(np.pi * time / time[-1]), 0.4)


def impacts(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """Recorded knocks and bangs, or claps."""
    corpus = recordings.library.impact
    if corpus.files and rng.random() < 0.7:
        return _events(rng, count, _recorded(rng, corpus, count), 0.8)
    decay = np.exp(-np.arange(4000) / np.exp(rng.uniform(np.log(16), np.log(800))))
    return _events(rng, count, sounds.hiss(rng, 4000) * decay, 0.8)


def alarm(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """Beeps, a siren, a buzzer, or a hiss that comes and goes."""
    kind = rng.choice(4, p=[0.3, 0.25, 0.2, 0.25])
    if kind == 0:
        return sounds.beeps(rng, count)
    if kind == 3:
        return unit(sounds.hiss(rng, count) * _on_and_off(rng, count))
    cycle = (np.arange(count) / RATE_HZ * rng.uniform(0.3, 6) + rng.random()) % 1
    sweep = (cycle, np.abs(2 * cycle - 1), cycle.round())[rng.integers(3)] * rng.uniform(0.1, 1)
    pitch_hz = rng.uniform(400, 1800) * 2**sweep if kind == 1 else rng.uniform(90, 600) + 0 * sweep
    return unit(_harmonics(rng, pitch_hz, 30) * _on_and_off(rng, count) ** (kind == 2))


def pulses(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """A buzzer, chime or whistle that sounds again and again."""
    time = np.arange(round(rng.uniform(0.05, 0.3) * RATE_HZ)) / RATE_HZ
    pitch_hz = np.full(len(time), np.exp(rng.uniform(np.log(90), np.log(2000))))
    envelope = np.minimum(np.minimum(time, time[::-1]) / rng.uniform(0.001, 0.02), 1)
    envelope *= np.exp(-time / np.exp(rng.uniform(np.log(0.03), 0)))
    return _events(rng, count, _harmonics(rng, pitch_hz, 70) * envelope, 0.3)


def restless_machine(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """A machine that may rattle, or stop and go."""
    if recordings.library.machine.files and rng.random() < 0.5:
        return _excerpt(rng, recordings.library.machine, count, 2 ** rng.uniform(-0.25, 0.5))
    if rng.random() < 0.3:
        return motor(rng, count)
    return rattling(rng, sounds.machine(rng, count, recordings.noises))


def motor(rng: np.random.Generator, count: int) -> Floats:
    """A whine and a hiss that follow a motor's speed, as it stops and goes."""
    speed = _on_and_off(rng, count)
    whine = _harmonics(rng, np.exp(rng.uniform(np.log(80), np.log(900))) * speed, 14)
    return unit((whine + sounds.hiss(rng, count) * gain(rng.uniform(-25, 3))) * speed)


def rattling(rng: np.random.Generator, steady: Floats) -> Floats:
    """Half of the time, `steady` with the ticks of a loose part."""
    if rng.random() < 0.5:
        return steady
    ticks = _events(rng, len(steady), sounds.clap(rng, 200), rng.uniform(0.02, 0.2))
    return unit(steady + ticks * gain(rng.uniform(-18, -4)))


def common_noise(rng: np.random.Generator, count: int, recordings: Recordings) -> Floats:
    """What reaches all channels by wire or through the board: thumps, clicks, hum or hiss."""
    kind = rng.choice(4, p=[0.5, 0.2, 0.15, 0.15])
    if kind == 0:
        low_pass = butter(
            2, np.exp(rng.uniform(np.log(200), np.log(7500))), fs=RATE_HZ, output="sos"
        )
        return unit(sosfilt(low_pass, impacts(rng, count, recordings)))
    if kind == 1:
        return _events(rng, count, rng.standard_normal(rng.integers(2, 40)), rng.uniform(0.01, 0.8))
    if kind == 2:
        period = RATE_HZ / rng.choice([50, 60, 100, 120, 217, rng.uniform(100, 1500)])
        buzz = colour(rng, np.exp(-(np.arange(count) % period)), rng.uniform(-6, 0), 3)
        return unit(buzz + sounds.hiss(rng, count) * gain(rng.uniform(-30, 5)))
    return sounds.hiss(rng, count) if rng.random() < 0.7 else motor(rng, count)


def band_limited(signal: Floats, low_hz: float, high_hz: float, order: int) -> Floats:
    """With the magnitude response of a Butterworth band-pass."""
    size = scipy.fft.next_fast_len(len(signal), real=True)
    hz = scipy.fft.rfftfreq(size, 1 / RATE_HZ).astype(np.float32) + 1
    response = (1 + (low_hz / hz) ** (2 * order) + (hz / high_hz) ** (2 * order)) ** -0.5
    return unit(scipy.fft.irfft(scipy.fft.rfft(signal, size) * response, size)[: len(signal)])


def _harmonics(rng: np.random.Generator, pitch_hz: Floats, most: int) -> Floats:
    """A pitch (sample,) with fewer than `most` overtones."""
    count = min(int(rng.integers(2, most)), int(RATE_HZ / 2 / max(pitch_hz.max(), 1)))
    orders = np.arange(1, count + 1, dtype=np.float32)
    phase = (2 * np.pi * (np.cumsum(pitch_hz, dtype=float) / RATE_HZ % 1)).astype(np.float32)
    levels = (rng.uniform(0.3, 1, count) / orders).astype(np.float32)
    return np.asarray(levels @ np.sin(orders[:, None] * phase))


def _excerpt(rng: np.random.Generator, corpus: Corpus, count: int, speed: float) -> Floats:
    return _faster(corpus.excerpt(rng, (count + 8) * speed / RATE_HZ), speed)[:count]


def _recorded(rng: np.random.Generator, corpus: Corpus, count: int) -> Floats:
    whole = corpus.whole(rng)
    start = rng.integers(max(len(whole) - count, 0) + 1) * (rng.random() < 0.6)
    return _faster(whole[start : start + count], 2 ** rng.uniform(-0.4, 0.6))


def _faster(signal: Floats, speed: float) -> Floats:
    return signal if speed == 1 else np.asarray(soxr.resample(signal, speed, 1, "MQ"))


def _events(rng: np.random.Generator, count: int, event: Floats, pause_s: float) -> Floats:
    """`event` again and again, with pauses of up to `pause_s`."""
    signal = np.zeros(count + len(event), np.float32)
    start = int(rng.uniform(0, min(pause_s * RATE_HZ, count / 2)))
    while start < count:
        signal[start : start + len(event)] += event * gain(rng.uniform(-6, 0))
        start += len(event) + int(rng.uniform(0, pause_s * RATE_HZ))
    return unit(signal[:count])


def _on_and_off(rng: np.random.Generator, count: int) -> Floats:
    """A level between 0 and 1, with ramps. It is on somewhere."""
    period, ramp = rng.uniform(0.3, 3) * RATE_HZ, rng.uniform(0.005, 0.3) * RATE_HZ
    phase = (np.arange(count) - rng.uniform(0, 0.5) * count) % period
    return np.asarray(np.clip(np.minimum(phase, 0.6 * period - phase) / ramp, 0, 1), np.float32)
