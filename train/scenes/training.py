"""The random scenes that networks and error models learn from: one array, a second of sound."""

import itertools
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import STEP_SAMPLES, Bools, Floats
from hearwhere.edge.features.grid import Kind, direction_grid
from hearwhere.train.scenes import signals, sounds
from hearwhere.train.scenes.arrays import clipped, mismatch, narrowband, random_array
from hearwhere.train.scenes.room import Room, convolve, random_room
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.sounds import gain, unit

STEPS = 16
# A "short" scene is a row of these clips, each heard on its own.
SHORT_CLIPS = tuple(itertools.starmap(range, itertools.pairwise((0, 4, 8, 12, 14, 15, STEPS))))
Mode = Literal["stream", "clip", "short", "keep-steady"]
_MODES: dict[Mode, float] = {"stream": 0.47, "clip": 0.22, "short": 0.21, "keep-steady": 0.1}


@dataclass(frozen=True)
class Scene:
    """Only the last `STEPS` steps count; what comes before lets the background be learnt."""

    mics: Floats  # (mic, 3), as a rig file would give them
    audio: Floats  # (mic, sample)
    sources: Floats  # (source, 3): what should be reported
    sounding: Bools  # (source, step)
    machine: Floats | None  # (3,): what should not
    mode: Mode
    common: bool = False  # some noise reaches all channels at once
    on_robot: bool = False  # it holds a real robot's noise

    def steps(self) -> Floats:
        """The audio as (step, mic, sample)."""
        split = self.audio.reshape(len(self.mics), -1, STEP_SAMPLES)
        return np.ascontiguousarray(split.swapaxes(0, 1))


class Robot(NamedTuple):
    """One array of a real robot, and what it recorded of the robot alone."""

    mics: Floats  # (mic, 3) about the origin
    noise: Floats  # (mic, sample)

    def excerpt(self, rng: np.random.Generator, count: int) -> Floats:
        """Part of the noise (mic, sample), as loud as it was beside the rest."""
        start = rng.integers(self.noise.shape[1] - count + 1)
        return self.noise[:, start : start + count]


class _Setting(NamedTuple):
    """What scenes share, because it is slow to simulate. The last place is a machine's."""

    mics: Floats
    true_mics: Floats
    severity: float  # of the microphones' mismatch
    places: list[Floats]
    responses: list[Floats]
    others: list[float]  # for each talker's place, the chance of music, an animal or the like
    robot: Robot | None


def random_scenes(
    rng: np.random.Generator, recordings: Recordings, count: int, robot: Robot | None = None
) -> list[Scene]:
    """Scenes in one room, with one array: a random one, or a robot's, often with its noise."""
    room, shape = random_room(rng), random_array(rng) if robot is None else robot.mics.copy()
    if rng.random() < 0.07:  # more of the open air, where a sound is most like noise in the wires
        room = room.anechoic()
    centre, dry = _array_place(rng, room, shape), (room.max_order or 0) < 2
    mics = shape + centre
    severity = rng.choice([0.0, rng.uniform(0, 1.3), rng.uniform(1, 2.2)], p=[0.3, 0.62, 0.08])
    true_mics = mics + rng.normal(0, 0.0004 * severity, mics.shape).clip(-0.002, 0.002)
    level = rng.random() < 0.5
    places = [source_place(rng, room, centre, level, rng.choice([2.5, 9, 9])) for _ in range(2)]
    others = [0.55 if dry else 0.16] * 2
    if rng.random() < (0.35 if dry else 0.15):
        places[0] = _broadside(rng, room, mics, places[0])
        others[0] *= not dry  # only a voice can then be told from such noise
    places.append(source_place(rng, room, centre, False, rng.choice([0.8, 20])))
    if rng.random() < 0.3:  # on the robot itself
        away = places[2] - centre
        places[2] = centre + away * rng.uniform(0.22, 0.35) / np.linalg.norm(away)
    shading_db = rng.uniform(0, 6) * (rng.random() < 0.2)
    responses = [_responses(rng, room, place, true_mics, shading_db) for place in places]
    setting = _Setting(mics, true_mics, severity, places, responses, others, robot)
    return [_scene(rng, recordings, setting, index % 2) for index in range(count)]


def _scene(
    rng: np.random.Generator, recordings: Recordings, setting: _Setting, first: int
) -> Scene:
    mode = list(_MODES)[rng.choice(len(_MODES), p=list(_MODES.values()))]
    lead = int(rng.choice([0, 8, 24, 40], p=[0.3, 0.35, 0.25, 0.1])) if mode == "stream" else 0
    kept = (lead + STEPS) * STEP_SAMPLES
    # Most clips are cut from the middle of a sound, with its echoes already in the room.
    total = kept + 5 * STEP_SAMPLES * (rng.random() < 0.6)
    nobody = rng.random() < (0.2 if mode == "keep-steady" or setting.robot else 0.09)
    talkers = [first, 1 - first][: 0 if nobody else 1 + (rng.random() < 0.3)]
    audio = np.zeros((len(setting.mics), total), np.float32)
    active = np.zeros((len(talkers), STEPS), bool)
    for row, talker in enumerate(talkers):
        dry = _signal(rng, recordings, total, mode, other=0.5 if row else setting.others[talker])
        audio += unit(convolve(dry, setting.responses[talker])) * gain(row * rng.uniform(-8, 3))
        active[row] = sounds.sounding(dry, STEP_SAMPLES)[-STEPS:]
    fewer = 0.35 if mode == "short" else 1  # a short clip has no background to tell them by
    has_machine = mode != "keep-steady" and rng.random() < fewer * (0.27 if talkers else 0.55)
    if has_machine:
        dry = signals.rattling(rng, sounds.machine(rng, total + 4000, recordings.noises))
        audio += unit(convolve(dry, setting.responses[2])[:, 4000:]) * gain(-rng.uniform(-5, 20))
    if rng.random() < 0.3:
        audio += sounds.diffuse_noise(rng, setting.true_mics, total) * gain(-rng.uniform(0, 30))
    audio = mismatch(rng, audio, setting.severity)[:, -kept:]
    common = rng.random() < fewer * (0.25 if talkers else 0.6)
    if common:
        gains = 1 + rng.choice([0, 0.02, 0.08]) * rng.standard_normal((len(audio), 1))
        audio += gains * signals.common_noise(rng, kept, recordings) * gain(rng.uniform(-18, 10))
    on_robot = setting.robot is not None and mode != "keep-steady" and rng.random() < 0.7
    if setting.robot is not None and on_robot:
        audio += setting.robot.excerpt(rng, kept) * gain(rng.uniform(-15, 5))
    return Scene(
        mics=setting.mics,
        audio=_recorded(rng, audio, 0.7 if mode == "short" else 0.25),
        sources=np.array([setting.places[talker] for talker in talkers]).reshape(-1, 3),
        sounding=active,
        machine=setting.places[2] if has_machine else None,
        mode=mode,
        common=common,
        on_robot=on_robot,
    )


def _recorded(rng: np.random.Generator, audio: Floats, faint: float) -> Floats:
    """With the microphones' noise and limits. `faint` is the chance that the noise is loud."""
    snr_db = rng.uniform(-2, 18) if rng.random() < faint else rng.uniform(20, 55)
    snr_db += 80 * (rng.random() < 0.03)
    audio = audio + rng.standard_normal(audio.shape, np.float32) * gain(-snr_db)
    if rng.random() < (0.5 if np.abs(audio).max() > 15 * audio.std() else 0.04):
        audio = clipped(rng, audio)
    if rng.random() < 0.04:
        audio = narrowband(audio)
    return np.ascontiguousarray(0.03 * audio, np.float32)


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


def source_place(
    rng: np.random.Generator, room: Room, centre: Floats, level: bool, within_m: float
) -> Floats:
    """Where a talker may be, for an array at `centre`: `level` with it, or at any height."""
    while True:
        place = room.random_place(rng)
        place[2] = centre[2] if level else rng.uniform(0.9, 2.1)
        if within_m < 1 or rng.random() < 0.1:
            place = centre + (place - centre) * rng.uniform(0.4, 1) / np.linalg.norm(place - centre)
        if room.holds(place, 0.1) and 0.35 < np.linalg.norm(place - centre) < max(within_m, 1):
            return place


def _broadside(rng: np.random.Generator, room: Room, mics: Floats, place: Floats) -> Floats:
    """`place`, moved to where all microphones hear it at once, if there is such a place."""
    grid = direction_grid(mics)
    seen = grid.axes[grid.acuity > 0]
    offset = place - grid.origin
    offset = offset - seen.T @ seen @ offset
    if grid.kind == Kind.FLAT:
        offset = grid.axes[2] * np.sign(grid.axes[2, 2] + 1e-9) * rng.uniform(0.4, 1.5)
    fits = room.holds(grid.origin + offset, 0.1) and np.linalg.norm(offset) > 0.35
    return grid.origin + offset if fits else place


def _responses(
    rng: np.random.Generator, room: Room, place: Floats, mics: Floats, shading_db: float
) -> Floats:
    """A mouth and a housing both shape the direct path, and the treble most.

    A talker who faces the array is louder there than in the echoes, and one who faces away is
    duller. A housing shades the far microphones from the near ones by twice `shading_db`.
    """
    responses = room.responses(place, mics)
    if shading_db == 0 and rng.random() < 0.45:
        return responses
    direct = room.anechoic().responses(place, mics)
    nearness = -np.linalg.norm(mics - place, axis=1, keepdims=True)
    nearness = (nearness - nearness.mean()) / np.ptp(mics, axis=0).max() * 2
    treble = np.sqrt(2 * scipy.fft.rfftfreq(direct.shape[1]))
    facing_db = rng.uniform(-6, 6)
    levels_db = facing_db * (0.5 + 0.7 * treble) + shading_db * nearness * treble
    change = scipy.fft.irfft(scipy.fft.rfft(direct) * (10 ** (levels_db / 20) - 1), direct.shape[1])
    responses[:, : direct.shape[1]] += change
    return responses


def _signal(
    rng: np.random.Generator, recordings: Recordings, count: int, mode: Mode, other: float
) -> Floats:
    """Mostly speech; else a clap, alarm or hiss that starts during the scene, or `other` sounds."""
    if mode == "keep-steady" and rng.random() < 0.5:
        return sounds.hiss(rng, count) if rng.random() < 0.8 else sounds.beeps(rng, count)
    if rng.random() < other:
        makers = (signals.music, signals.animal, signals.impacts, signals.pulses)
        return makers[rng.integers(len(makers))](rng, count, recordings)
    if mode in ("keep-steady", "short") or rng.random() < 0.87:
        return signals.voice(rng, count, recordings)
    make = (sounds.clap, sounds.beeps, sounds.hiss)[rng.integers(3)]
    # After a moment of quiet, or it would be background.
    earliest = 7 * STEP_SAMPLES if count > STEPS * STEP_SAMPLES else 2 * STEP_SAMPLES
    if make is sounds.clap:
        earliest = max(earliest, count - (STEPS - 2) * STEP_SAMPLES)
    start = int(rng.integers(earliest, count - 3 * STEP_SAMPLES))
    return np.pad(make(rng, count - start), (start, 0))
