"""Sound rigs in simulated rooms, and the wiring faults that can be put on any recording."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.signal import butter, lfilter

from hearwhere.edge.conventions import RATE_HZ, Floats, Ints
from hearwhere.train.scenes import arrays, sounds
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room, random_room

SECONDS = 8.0
CONDITIONS = (
    "room",
    "dry broadside",
    "anechoic",
    "30 cm",
    "two talkers",
    "fan",
    "very live",
    "moving",
    "8 kHz",
    "own loudspeaker",
)


@dataclass(frozen=True)
class Scene:
    """What a sound rig records."""

    condition: str
    mics: Floats  # as the rig file has them
    audio: Floats
    rate_hz: int = RATE_HZ  # of the device; `audio` is at the pipeline's


def simulate(seed: int, speech: Corpus, noises: Corpus) -> Scene:
    """A random array under one of the conditions, with mismatched and misplaced microphones."""
    rng, condition = np.random.default_rng(seed), CONDITIONS[seed % len(CONDITIONS)]
    mics = arrays.random_array(rng)
    if rng.random() < 0.03:
        mics = 0.042 * np.array([[x - 1.5, y - 1.5, 0] for x in range(4) for y in range(4)])
    drawn = random_room(rng)
    rt60_s, order = {
        "dry broadside": (0.15, int(rng.choice([0, 12]))),
        "anechoic": (0.15, int(rng.integers(2))),
        "very live": (1.2, 26),
        "moving": (0.35, 10),
    }.get(condition, (drawn.rt60_s, 20))
    room = Room(drawn.size, rt60_s, drawn.speed_of_sound, drawn.wall_factors, order)
    centre, count = room.random_place(rng, 0.45), round(SECONDS * RATE_HZ)
    perfect = condition == "dry broadside" and rng.random() < 0.6
    placed = centre + mics
    if not perfect:  # a housing makes an array seem larger
        placed += rng.uniform(-0.03, 0.1) * mics + rng.normal(0, rng.uniform(0, 0.0015), mics.shape)

    def place(near_m: float = 0.6, far_m: float = 5.0) -> Floats:
        while not near_m < np.linalg.norm((point := room.random_place(rng)) - centre) < far_m:
            pass
        return point

    talker, voice = place(), speech.excerpt(rng, SECONDS)
    if condition == "dry broadside":
        talker = centre + np.linalg.svd(mics)[2][2] * 1.5
        room = Room((9, 8, 7), rt60_s, max_order=order)
        talker, placed = talker - centre + [4, 3.7, 3.2], placed - centre + [4, 3.7, 3.2]
    elif condition == "30 cm":
        talker = centre + 0.3 * (talker - centre) / np.linalg.norm(talker - centre)
    elif condition == "own loudspeaker":
        reach_m = np.linalg.norm(mics, axis=1).max() + rng.uniform(0.04, 0.15)
        talker = centre + reach_m * (talker - centre) / np.linalg.norm(talker - centre)
    if condition == "moving":
        path = np.linspace(talker, place(), 9)
        audio = room.hear_moving(voice, path, np.tile(placed, (len(path), 1, 1)))
    else:
        audio = room.hear(voice, talker, placed)
    audio /= audio.std()
    if condition == "two talkers" or (condition == "anechoic" and rng.random() < 0.5):
        audio += sounds.unit(room.hear(speech.excerpt(rng, SECONDS), place(), placed))
    if condition == "fan":
        fan = room.hear(sounds.machine(rng, count, noises), place(0.25, 3.0), placed)
        audio += sounds.gain(-rng.uniform(3, 15)) * sounds.unit(fan)
    if not perfect:
        audio = arrays.mismatch(rng, audio) * sounds.gain(1) ** rng.uniform(-2, 2, (len(mics), 1))
        for row, corner_hz in zip(audio, rng.uniform(50, 80, len(mics)), strict=True):
            row[:] = lfilter(*butter(1, corner_hz, "highpass", fs=RATE_HZ), row)
    audio = 0.03 * sounds.with_sensor_noise(rng, audio, rng.uniform(20, 50))
    if condition == "8 kHz":
        spectra = scipy.fft.rfft(audio)
        spectra[:, round(3800 * SECONDS) :] = 0
        return Scene(condition, mics, scipy.fft.irfft(spectra).astype(np.float32), 8000)
    return Scene(condition, mics, audio.astype(np.float32))


def _some(rng: np.random.Generator, scene: Scene) -> Ints:
    """Some of the channels, but not all."""
    count = len(scene.mics)
    return rng.choice(count, rng.integers(1, count), replace=False)


def _copied(rng: np.random.Generator, scene: Scene, mono: bool, noise_db: float | None) -> Floats:
    audio, rows = scene.audio.copy(), rng.permutation(len(scene.mics))[: None if mono else 2]
    audio[rows] = audio[rows[0]] * rng.uniform(0.5, 1, (len(rows), 1))
    if noise_db is None:
        return np.round(audio * 32768) / 32768
    return sounds.with_sensor_noise(rng, audio, -noise_db)


def _inverted(rng: np.random.Generator, scene: Scene) -> Floats:
    audio = scene.audio.copy()
    audio[_some(rng, scene)] *= -1
    return audio


def _late(rng: np.random.Generator, scene: Scene, delay_s: float) -> Floats:
    audio, rows = scene.audio.copy(), _some(rng, scene)
    frequencies = scipy.fft.rfftfreq(audio.shape[1], 1 / RATE_HZ)
    turns = np.exp(-2j * np.pi * frequencies * delay_s)
    audio[rows] = scipy.fft.irfft(scipy.fft.rfft(audio[rows]) * turns, audio.shape[1])
    return audio


def _swapped(rng: np.random.Generator, scene: Scene) -> Floats:
    audio, rows = scene.audio.copy(), rng.choice(len(scene.mics), 2, replace=False)
    audio[rows] = audio[rows[::-1]]
    return audio


# Each gives the damaged audio.
FAULTS: dict[str, Callable[[np.random.Generator, Scene], Floats]] = {
    "none": lambda rng, scene: scene.audio,
    "mono": lambda rng, scene: _copied(rng, scene, True, None),
    "mono, noise at -40 dB": lambda rng, scene: _copied(rng, scene, True, -40),
    "a copy": lambda rng, scene: _copied(rng, scene, False, None),
    "a copy, noise at -40 dB": lambda rng, scene: _copied(rng, scene, False, -40),
    "some inverted": _inverted,
    "some 1 sample late": lambda rng, scene: _late(rng, scene, 1 / scene.rate_hz),
    "some 2-4 samples late": lambda rng, scene: _late(
        rng, scene, rng.integers(2, 5) / scene.rate_hz
    ),
    "some 1 sample late at 48 kHz": lambda rng, scene: _late(rng, scene, 1 / 48000),
    "two swapped": _swapped,
}
