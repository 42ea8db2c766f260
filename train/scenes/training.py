"""The random scenes that networks and error models learn from: one array, a second of sound."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Bools, Floats
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.arrays import mismatch, random_array
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room, convolve, random_room
from hearwhere.train.scenes.sounds import gain, unit

STEPS = 16
Mode = Literal["stream", "clip", "keep-steady"]


@dataclass(frozen=True)
class Scene:
    """Only the last `STEPS` steps count; what comes before lets the background be learnt."""

    mics: Floats  # (mic, 3), as a rig file would give them
    audio: Floats  # (mic, sample)
    sources: Floats  # (source, 3): what should be reported
    sounding: Bools  # (source, step)
    machine: Floats | None  # (3,): what should not
    mode: Mode


def random_scenes(
    rng: np.random.Generator, speech: Corpus, noises: Corpus, count: int
) -> list[Scene]:
    """Scenes that share a room, an array and three places, because those are slow to simulate."""
    room, layout = random_room(rng), random_array(rng)
    centre = _array_place(rng, room, layout)
    mics = layout + centre
    severity = rng.choice([0.0, rng.uniform(0, 1.3)], p=[0.3, 0.7])
    true_mics = mics + rng.normal(0, 0.0004 * severity, mics.shape).clip(-0.002, 0.002)
    level = rng.random() < 0.5
    places = [_source_place(rng, room, centre, level) for _ in range(2)]
    places.append(_source_place(rng, room, centre, False, rng.choice([0.8, 20])))
    responses = [_responses(rng, room, place, true_mics) for place in places]

    scenes = []
    for index in range(count):
        modes: tuple[Mode, ...] = ("stream", "clip", "keep-steady")
        mode = modes[rng.choice(3, p=[0.48, 0.4, 0.12])]
        lead = int(rng.choice([0, 8, 24, 40])) if mode == "stream" else 0
        kept = (lead + STEPS) * STEP_SAMPLES
        # Most clips are cut from the middle of a sound, with its echoes already in the room.
        total = kept + 5 * STEP_SAMPLES * (rng.random() < 0.6)
        nobody = rng.random() < (0.3 if mode == "keep-steady" else 0.07)
        talkers = [index % 2, 1 - index % 2][: 0 if nobody else 1 + (rng.random() < 0.27)]
        audio = np.zeros((len(mics), total), np.float32)
        active = np.zeros((len(talkers), STEPS), bool)
        for row, talker in enumerate(talkers):
            dry = _signal(rng, speech, total, mode)
            audio += unit(convolve(dry, responses[talker])) * gain(row * rng.uniform(-8, 3))
            active[row] = sounds.sounding(dry, STEP_SAMPLES)[-STEPS:]
        has_machine = mode != "keep-steady" and rng.random() < (0.3 if talkers else 0.7)
        if has_machine:
            noise = convolve(sounds.machine(rng, total + 4000, noises), responses[2])[:, 4000:]
            audio += unit(noise) * gain(-rng.uniform(-5, 20))
        if rng.random() < 0.35:
            audio += sounds.diffuse_noise(rng, true_mics, total) * gain(-rng.uniform(0, 30))
        audio = mismatch(rng, audio, severity)[:, -kept:]
        snr_db = rng.uniform(0, 20) if rng.random() < 0.25 else rng.uniform(20, 55)
        snr_db += 80 * (rng.random() < 0.03)
        audio = audio + rng.standard_normal(audio.shape, np.float32) * gain(-snr_db)
        if rng.random() < 0.04:
            audio = _narrowband(audio)
        scenes.append(
            Scene(
                mics=mics,
                audio=np.ascontiguousarray(0.03 * audio, np.float32),
                sources=np.array([places[talker] for talker in talkers]).reshape(-1, 3),
                sounding=active,
                machine=places[2] if has_machine else None,
                mode=mode,
            )
        )
    return scenes


def _array_place(rng: np.random.Generator, room: Room, layout: Floats) -> Floats:
    """Anywhere from a low robot to above head height. May turn `layout` to lie along a wall."""
    centre = room.random_place(rng, 0.4)
    centre[2] = rng.uniform(0.3, 2.1)
    if rng.random() < 0.3:
        span = layout[-1] - layout[0]
        angle = np.pi / 2 - np.arctan2(span[1], span[0])
        turned = (layout[:, 0] + 1j * layout[:, 1]) * np.exp(1j * angle)
        layout[:, 0], layout[:, 1] = turned.real, turned.imag
        centre[0] = np.exp(rng.uniform(np.log(0.005), np.log(0.15))) - layout[:, 0].min()
    return centre


def _source_place(
    rng: np.random.Generator, room: Room, centre: Floats, level: bool, within_m: float = 7.0
) -> Floats:
    while True:
        place = room.random_place(rng)
        place[2] = centre[2] if level else rng.uniform(0.9, 1.9)
        if within_m < 1 or rng.random() < 0.1:
            place = centre + (place - centre) * rng.uniform(0.4, 1) / np.linalg.norm(place - centre)
        if room.holds(place, 0.1) and 0.35 < np.linalg.norm(place - centre) < max(within_m, 1):
            return place


def _responses(rng: np.random.Generator, room: Room, place: Floats, mics: Floats) -> Floats:
    """A talker who faces the array is louder on the direct path than in the echoes."""
    responses = room.responses(place, mics)
    if rng.random() < 0.5:
        direct = room.anechoic().responses(place, mics)
        responses[:, : direct.shape[1]] += direct * (gain(rng.uniform(-4, 6)) - 1)
    return responses


def _signal(rng: np.random.Generator, speech: Corpus, count: int, mode: Mode) -> Floats:
    """Mostly speech; else a clap, an alarm or a hiss that starts during the scene."""
    kind = rng.choice(
        4, p=[0.5, 0, 0.1, 0.4] if mode == "keep-steady" else [0.86, 0.04, 0.05, 0.05]
    )
    if kind == 0:
        return sounds.colour(rng, speech.excerpt(rng, count / RATE_HZ), rng.normal(0, 1), 2)
    # After a moment of quiet, or it would be background.
    earliest = 7 * STEP_SAMPLES if count > STEPS * STEP_SAMPLES else 2 * STEP_SAMPLES
    if kind == 1:
        earliest = max(earliest, count - (STEPS - 2) * STEP_SAMPLES)
    start = 0 if mode == "keep-steady" else int(rng.integers(earliest, count - 3 * STEP_SAMPLES))
    make = (sounds.clap, sounds.beeps, sounds.hiss)[kind - 1]
    return np.pad(make(rng, count - start), (start, 0))


def _narrowband(audio: Floats) -> Floats:
    """As if recorded at 8 kHz."""
    spectra = scipy.fft.rfft(audio)
    spectra[:, int(0.47 * spectra.shape[1]) :] *= 1e-4
    return np.asarray(scipy.fft.irfft(spectra, audio.shape[1]), np.float32)
