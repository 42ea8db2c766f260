"""Sound in free space, from first principles, so that tests do not lean on the simulator."""

import functools
import io
import subprocess

import numpy as np
import soundfile
import soxr
import tomli_w

from hearwhere.edge.rig.load import build_rig, rotation

RATE = 16_000
VOICES = ("en-us", "en-us+f2", "en-gb+m3", "en-gb+f4")
LINE = {"ula": {"count": 4, "spacing": 0.04}}
SQUARE = {"mics": [[-0.032, 0, 0], [0, -0.032, 0], [0.032, 0, 0], [0, 0.032, 0]]}


def _synthesized(voice, words):
    wav = subprocess.run(["espeak-ng", "-v", voice, "--stdout", words], capture_output=True).stdout
    return soundfile.read(io.BytesIO(wav))


def speak(voice, words):
    """`words` in one of the voices of espeak-ng."""
    sound, own_rate = _synthesized(voice, words)
    return soxr.resample(np.trim_zeros(sound), own_rate, RATE)


@functools.cache
def _vowels(voice, rate):
    """The starts of a sentence's vowels, 0.14 s of each, with the treble lifted."""
    words = "Daddy bought a bigger dog today, but did Debbie get a good bag, and go to bed by day?"
    sound, own_rate = _synthesized(voice, words)
    span = own_rate // 100
    loud = np.convolve(sound**2, np.ones(span) / span, "same") > 0.25 * sound.var()
    starts = [n for n in np.flatnonzero(loud[1:] & ~loud[:-1]) if loud[n:][: 8 * span].mean() > 0.9]
    bright = np.append(sound[1:] - 0.75 * sound[:-1], np.zeros(15 * span))
    return [soxr.resample(bright[n:][: 15 * span], own_rate, rate) for n in starts]


def syllables(seconds, seed=0, rate=RATE, spans=None):
    """Bursts of a voice, about five a second, within `spans` of time."""
    rng, vowels = np.random.default_rng(seed), _vowels(VOICES[seed % len(VOICES)], rate)
    signal = np.zeros(round(seconds * rate))
    start = 0.1
    while start < seconds:
        time = np.arange(int(rng.uniform(0.08, 0.14) * rate)) / rate
        vowel = vowels[int(rng.uniform(0, len(vowels)))][: len(time)]
        burst = (vowel / vowel.std() + 0.03 * rng.standard_normal(len(time))) * np.exp(-time / 0.08)
        burst *= np.minimum(1, np.minimum(time, time[::-1]) / 0.004)
        if spans is None or any(begin <= start < end for begin, end in spans):
            piece = signal[int(start * rate) :][: len(burst)]
            piece += burst[: len(piece)]
        start += rng.uniform(0.16, 0.24)
    return 0.05 * signal


def propagate(signal, source, mics, rate=RATE, speed=343.2):
    """Each microphone hears the signal later by its distance over the speed of sound."""
    distances = np.linalg.norm(np.asarray(mics) - source, axis=1)[:, None]
    size = len(signal) + rate // 4
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(size, 1 / rate) * distances / speed)
    heard = np.fft.irfft(np.fft.rfft(signal, size) * delay, size)[:, : len(signal)]
    return heard * distances.min() / distances


def hiss(shape, level=1e-4, seed=1):
    return level * np.random.default_rng(seed).standard_normal(shape)


def at(azimuth_deg, range_m=2.0, z=0.0):
    azimuth = np.radians(azimuth_deg)
    return np.array([range_m * np.cos(azimuth), range_m * np.sin(azimuth), z])


def angular_distance(first_deg, second_deg):
    return abs((first_deg - second_deg + 180) % 360 - 180)


def record(tables, *sounds, rate=RATE):
    """What a rig records (channel, sample) of (signal, place) pairs, with a little noise."""
    rig = build_rig(tables)
    heard = sum(propagate(s, place, rig.mics, rate, rig.speed_of_sound) for s, place in sounds)
    audio = np.zeros((rig.width, heard.shape[1]))
    audio[rig.columns] = heard + hiss(heard.shape)
    return audio


def moving(signal, place_at, mics_at, hop_s=0.125):
    """Cross-fades between standing scenes, one every `hop_s`."""
    time, heard = np.arange(len(signal)) / RATE, 0
    for moment in np.arange(0, time[-1] + hop_s, hop_s):
        share = np.maximum(1 - np.abs(time - moment) / hop_s, 0)
        first, last = np.flatnonzero(share)[[0, -1]] if share.any() else (0, 0)
        piece = np.pad((signal * share)[first:last], (0, 400))
        echo = propagate(piece, place_at(moment), mics_at(moment))[:, : len(signal) - first]
        heard = heard + np.pad(echo, ((0, 0), (first, len(signal) - first - echo.shape[1])))
    return heard + hiss(heard.shape)


def drive(pose_at, place, seconds, tables):
    mics = build_rig(tables).mics

    def mics_at(time):
        x, y, yaw_deg = pose_at(time)
        return mics @ rotation(yaw_deg).T + [x, y, 0]

    poses = [(time, *pose_at(time)) for time in np.arange(0, seconds + 0.2, 0.1)]
    return moving(syllables(seconds), lambda t: place, mics_at), poses


def save_rig(folder, tables, name="rig.toml"):
    (folder / name).write_text(tomli_w.dumps(tables))
    return folder / name


def save_audio(folder, audio, name="clip.wav", rate=RATE, subtype="FLOAT"):
    soundfile.write(folder / name, audio.T, rate, subtype)
    return folder / name
