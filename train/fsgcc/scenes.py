"""Scenes for the model that serves any spacing: pairs from 1.5 cm to 10 m, in random rooms."""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Bools, Floats
from hearwhere.edge.features.pairs import FRAME, HOP, PairFrontEnd, all_pairs, band_means
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.rig.shape import distances
from hearwhere.train.fsgcc.training import make_examples
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.arrays import mismatch
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room, random_room
from hearwhere.train.scenes.sounds import gain

PAIRS = all_pairs(4)
EXAMPLES_PER_ROOM = 40
_STEPS = 24
_SPANS_M = (0.015, 10.0)


@dataclass(frozen=True)
class PairScene:
    """One source, and the `PAIRS` of four microphones."""

    mics: Floats  # (mic, 3)
    speed_of_sound: float
    steps: Floats  # (step, mic, sample)
    direct: Floats  # the part of `steps` that came straight from the source
    sounding: Bools  # (step,)
    delays_s: Floats  # (pair,)


def pair_scene(rng: np.random.Generator, speech: Corpus, noises: Corpus) -> PairScene:
    """Mostly speech, with echoes, sensor noise, and often diffuse noise or a machine."""
    room, count = random_room(rng), _STEPS * STEP_SAMPLES
    mics, source = _places(rng, room)
    kind = rng.choice(4, p=[0.88, 0.03, 0.03, 0.06])
    if kind == 0:
        dry = sounds.colour(rng, speech.excerpt(rng, count / RATE_HZ), rng.normal(0, 1), 2)
    else:
        start = int(rng.integers(count // 2))
        make = (sounds.clap, sounds.beeps, sounds.hiss)[kind - 1]
        dry = np.pad(make(rng, count - start), (start, 0))
    direct = room.anechoic().hear(dry, source, mics)
    # A talker who faces the microphones is louder on the direct path than in the echoes.
    rest = (room.hear(dry, source, mics) - direct) * gain(rng.uniform(-6, 2))
    level = float((direct + rest).std())
    if rng.random() < 0.35:
        rest += sounds.diffuse_noise(rng, mics, count) * (level * gain(-rng.uniform(0, 30)))
    if rng.random() < 0.15:
        machine = room.hear(sounds.machine(rng, count, noises), room.random_place(rng), mics)
        rest += sounds.unit(machine) * (level * gain(-rng.uniform(5, 25)))
    snr_db = rng.uniform(-10, 20) if rng.random() < 0.4 else rng.uniform(20, 55)
    rest += rng.standard_normal(rest.shape, np.float32) * (level * gain(-snr_db))
    flaws, severity = rng.integers(1 << 32), rng.uniform(0, 1.3)

    def recorded(audio: Floats) -> Floats:
        flawed = mismatch(np.random.default_rng(flaws), audio * (0.03 / level), severity)
        return np.ascontiguousarray(flawed.reshape(len(mics), _STEPS, -1).swapaxes(0, 1))

    times = np.linalg.norm(mics - source, axis=1) / room.speed_of_sound
    return PairScene(
        mics=mics,
        speed_of_sound=room.speed_of_sound,
        steps=recorded(direct + rest),
        direct=recorded(direct),
        sounding=sounds.sounding(dry, STEP_SAMPLES).astype(bool),
        delays_s=times[PAIRS[:, 0]] - times[PAIRS[:, 1]],
    )


def room_examples(rng: np.random.Generator, speech: Corpus, noises: Corpus) -> np.ndarray:
    """Tiles of one scene, from the steps on which the runtime would run the network.

    The paper's target, the anechoic matrix, is the same in every band. For a close pair it is known
    in advance, and would weight nothing. So each band is scaled by how much of it is direct sound.
    """
    scene = pair_scene(rng, speech, noises)
    front = PairFrontEnd(scene.mics, PAIRS, scene.speed_of_sound)
    stft, rows = Stft(2 * len(scene.mics), FRAME, HOP), []
    for samples, direct in zip(scene.steps, scene.direct, strict=True):
        powers = np.square(np.abs(stft(np.vstack([direct, samples - direct])))).sum(axis=1)
        wanted, unwanted = np.split(powers, 2)
        amplitudes = np.sqrt(wanted / (wanted + unwanted + np.float32(1e-20)))
        for (first, second), delay_s, step in zip(
            PAIRS, scene.delays_s, front(samples), strict=True
        ):
            tiles = step.tiles()[:, 0]
            envelopes = step.bands.envelopes(delay_s * RATE_HZ).reshape(len(tiles), -1)
            gains = np.sqrt(band_means(amplitudes[first] * amplitudes[second]))
            rows.append(make_examples(tiles, gains, envelopes)[: len(tiles) * step.audible])
    examples = np.concatenate(rows)
    return examples[rng.permutation(len(examples))[:EXAMPLES_PER_ROOM]]


def _places(rng: np.random.Generator, room: Room) -> tuple[Floats, Floats]:
    """Half of the scenes have a compact array, and the rest have microphones further apart."""
    low, high = (0.02, 0.25) if rng.random() < 0.5 else (0.15, 4.0)
    while True:
        offsets = rng.standard_normal((4, 3)) * [0.5, 0.5, 0.1]
        mics = room.random_place(rng) + offsets * np.exp(rng.uniform(np.log(low), np.log(high)))
        source, spans = room.random_place(rng), distances(mics)[PAIRS[:, 0], PAIRS[:, 1]]
        spaced = spans.min() > _SPANS_M[0] and spans.max() < _SPANS_M[1]
        if spaced and room.holds(mics, 0.01) and np.linalg.norm(mics - source, axis=1).min() > 0.4:
            return mics, source
