"""A rig in a random room, on which sources are placed to make one labelled recording."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import soxr

from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES, Floats
from hearwhere.edge.rig.load import build_rig, rotation
from hearwhere.edge.rig.model import Rig
from hearwhere.train.evaluation.labels import MACHINE, Label
from hearwhere.train.evaluation.suite import Material, Tables, Take
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.arrays import mismatch
from hearwhere.train.scenes.room import Room

Path3 = Callable[[float], Floats]  # time to a place, or to a pose of x, y and yaw_deg

_SNR_DB, _MAX_ORDER = 30.0, 40
_MOVING_HOP_S = 0.125
# Quick motion needs a response for each step, so those have fewer reflections.
_QUICK_HOP_S, _QUICK_MAX_ORDER = STEP_S, 18


@dataclass(frozen=True)
class Flaws:
    """How the hardware differs from its rig file."""

    mismatch: float = 0.5  # see `arrays.mismatch`
    misplaced_m: float = 0.0  # each array, in a random level direction
    turned_deg: float = 0.0  # each array, either way
    start_apart_s: float = 0.0  # this and the drift are the most between two devices
    drift_ppm: float = 0.0


class Stage:
    """Places are in the fixed frame, which starts with the rig, at `origin` in a given `room`."""

    def __init__(
        self,
        rng: np.random.Generator,
        material: Material,
        tables: Tables,
        rt60_s: float,
        seconds: float,
        pose: Path3 | None = None,
        room: Room | None = None,
        flaws: Flaws = Flaws(),
        origin: Floats | None = None,
    ) -> None:
        self.rng, self.count = rng, round(seconds * RATE_HZ)
        self._material, self._rig, self._pose = material, build_rig(tables), pose
        size = (rng.uniform(7, 9), rng.uniform(6.8, 8), rng.uniform(2.6, 3.5))
        self._room = room or Room(size, rt60_s, max_order=_MAX_ORDER)
        self._origin = np.zeros(3) if origin is None else origin
        self._turn: Floats = np.eye(3)
        if room is None:
            self._origin[:2] = np.array(size[:2]) / 2 + rng.uniform(-0.2, 0.2, 2)
            self._origin[2] = 0 if self._rig.knows_height else rng.uniform(1.1, 1.6)
            self._turn = rotation(rng.uniform(0, 360))
        self._flaws, self._true_mics = flaws, _misplaced(rng, self._rig, flaws)
        self._audio = np.zeros((len(self._rig.mics), self.count), np.float32)
        self._labels: list[Label] = []
        self.playback, self.snr_db = np.zeros(self.count), _SNR_DB

    def speech(self, *spans_s: tuple[float, float]) -> Floats:
        """One speaker, who talks during each span."""
        talk = self._material.speech.excerpt(self.rng, self.count / RATE_HZ)
        time = np.arange(self.count) / RATE_HZ
        fades = [
            np.clip(np.minimum(time - start, end - time) / 0.02, 0, 1) for start, end in spans_s
        ]
        return np.asarray(talk * np.max(fades, axis=0))

    def turns(self, *spans_s: tuple[float, float]) -> Floats:
        """One speaker, whose turns each begin with a word and not with a pause."""
        talk = self._material.speech.excerpt(self.rng, self.count / RATE_HZ)
        words = np.flatnonzero(sounds.sounding(talk, STEP_SAMPLES)) * STEP_SAMPLES
        dry = np.zeros(self.count)
        for start, end in spans_s:
            turn = dry[round(start * RATE_HZ) : round(end * RATE_HZ)]
            fade = np.minimum(np.arange(len(turn)) / (0.02 * RATE_HZ), 1)
            turn[:] = np.roll(talk, -self.rng.choice(words))[: len(turn)] * fade * fade[::-1]
        return dry

    def add(
        self,
        name: str,
        dry: Floats,
        place: Floats | Path3,
        quick: bool = False,
        level_db: float = 0.0,
    ) -> None:
        """A source. At 0 dB, it is as loud at the rig as every other while it sounds."""
        path: Path3 = place if callable(place) else lambda _: np.asarray(place)
        if callable(place) or self._pose is not None:
            room = replace(self._room, max_order=_QUICK_MAX_ORDER) if quick else self._room
            seconds, hop_s = self.count / RATE_HZ, _QUICK_HOP_S if quick else _MOVING_HOP_S
            times = np.linspace(0, seconds, round(seconds / hop_s) + 1)
            sources, mics = (
                np.array([path(t) for t in times]),
                np.array([self._mics(t) for t in times]),
            )
            heard = room.hear_moving(dry, self._in_room(sources), self._in_room(mics))
        else:
            heard = self._room.hear(dry, self._in_room(path(0)), self._in_room(self._true_mics))
        self._audio += sounds.unit(heard) * np.sqrt(np.mean(dry != 0)) * sounds.gain(level_db)
        steps = np.flatnonzero(sounds.sounding(dry, STEP_SAMPLES))
        spans = (
            [(0.0, self.count / RATE_HZ)]
            if name == MACHINE
            else np.add.outer(steps, [0, 1]) * STEP_S
        )
        for start, end in spans:
            x, y, _ = path((start + end) / 2).tolist()
            here = (0.0, 0.0) if self._pose is None else self._pose((start + end) / 2)[:2]
            azimuth_deg = math.degrees(math.atan2(y - here[1], x - here[0]))
            self._labels.append(Label("", name, float(start), float(end), azimuth_deg, x, y))

    def add_to_all(self, signal: Floats) -> None:
        """What reaches every channel at once, and so is no source."""
        self._audio += signal

    def take(self, positions: bool = False, poses: Floats | None = None) -> Take:
        """The recording, with mismatched microphones and their noise."""
        heard = mismatch(self.rng, self._audio, self._flaws.mismatch)
        audio = np.zeros((self._rig.width, self.count), np.float32)
        audio[self._rig.columns] = sounds.with_sensor_noise(self.rng, heard, self.snr_db)
        audio[list(self._rig.playback_columns)] = self.playback
        if self._flaws.start_apart_s or self._flaws.drift_ppm:
            for device in self._rig.devices:
                audio[device.columns] = _on_own_clock(self.rng, audio[device.columns], self._flaws)
        labels = [
            k if positions else Label("", k.source, k.start, k.end, k.azimuth_deg)
            for k in self._labels
        ]
        return Take(audio, labels, poses)

    def _mics(self, time: float) -> Floats:
        if self._pose is None:
            return self._true_mics
        x, y, yaw_deg = self._pose(time)
        return np.asarray(self._true_mics @ rotation(yaw_deg).T + [x, y, 0])

    def _in_room(self, points: Floats) -> Floats:
        return np.asarray(points @ self._turn.T + self._origin)


def _misplaced(rng: np.random.Generator, rig: Rig, flaws: Flaws) -> Floats:
    if not (flaws.misplaced_m or flaws.turned_deg):
        return rig.mics
    mics = []
    for array in rig.arrays:
        turn = rotation(flaws.turned_deg * rng.choice([-1, 1]))
        shift = around(rng.uniform(0, 360), flaws.misplaced_m, 0.0)
        mics.append((array.mics - array.centre) @ turn.T + array.centre + shift)
    return np.vstack(mics)


def _on_own_clock(rng: np.random.Generator, audio: Floats, flaws: Flaws) -> Floats:
    """As a device would record it that starts early or late, and whose rate is not quite right."""
    rate_hz = RATE_HZ * (1 + 1e-6 * flaws.drift_ppm * rng.uniform(-0.5, 0.5))
    late = round(flaws.start_apart_s * rng.uniform(-0.5, 0.5) * RATE_HZ)
    resampled = soxr.resample(audio.T, RATE_HZ, rate_hz).T
    padded = np.pad(resampled, ((0, 0), (RATE_HZ, RATE_HZ)), "reflect")
    return np.asarray(padded[:, RATE_HZ + late :][:, : audio.shape[1]])


def around(azimuth_deg: float, range_m: float, height_m: float) -> Floats:
    """A place by its azimuth and level range from the origin."""
    azimuth = math.radians(azimuth_deg)
    return np.array([range_m * math.cos(azimuth), range_m * math.sin(azimuth), height_m])
