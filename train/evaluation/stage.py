"""A rig in a random room, on which sources are placed to make one labelled recording."""

import math
from collections.abc import Callable

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES, Floats
from hearwhere.edge.rig.load import build_rig, rotation
from hearwhere.train.evaluation.labels import MACHINE, Label
from hearwhere.train.evaluation.suite import Material, Tables, Take
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.arrays import mismatch
from hearwhere.train.scenes.room import Room

Path3 = Callable[[float], Floats]  # time to a place, or to a pose of x, y and yaw_deg

_SNR_DB, _MISMATCH, _MAX_ORDER = 30.0, 0.5, 40
_MOVING_HOP_S = 0.125


class Stage:
    """Places are in the fixed frame, whose origin is where the rig starts."""

    def __init__(
        self,
        rng: np.random.Generator,
        material: Material,
        tables: Tables,
        rt60_s: float,
        seconds: float,
        pose: Path3 | None = None,
        room: Room | None = None,
    ) -> None:
        self.rng, self.count = rng, round(seconds * RATE_HZ)
        self._material, self._rig, self._pose = material, build_rig(tables), pose
        size = (rng.uniform(7, 9), rng.uniform(6.8, 8), rng.uniform(2.6, 3.5))
        self._room = room or Room(size, rt60_s, max_order=_MAX_ORDER)
        self._origin = np.zeros(3)
        self._turn: Floats = np.eye(3)
        if room is None:
            self._origin[:2] = np.array(size[:2]) / 2 + rng.uniform(-0.2, 0.2, 2)
            self._origin[2] = 0 if self._rig.knows_height else rng.uniform(1.1, 1.6)
            self._turn = rotation(rng.uniform(0, 360))
        self._audio = np.zeros((len(self._rig.mics), self.count), np.float32)
        self._labels: list[Label] = []
        self.playback = np.zeros(self.count)

    def speech(self, *spans_s: tuple[float, float]) -> Floats:
        """One speaker, who talks during each span."""
        talk = self._material.speech.excerpt(self.rng, self.count / RATE_HZ)
        time = np.arange(self.count) / RATE_HZ
        fades = [
            np.clip(np.minimum(time - start, end - time) / 0.02, 0, 1) for start, end in spans_s
        ]
        return np.asarray(talk * np.max(fades, axis=0))

    def add(self, name: str, dry: Floats, place: Floats | Path3) -> None:
        """A source, which is as loud at the rig as every other while it sounds."""
        path: Path3 = place if callable(place) else lambda _: np.asarray(place)
        if callable(place) or self._pose is not None:
            times = np.linspace(
                0, self.count / RATE_HZ, round(self.count / RATE_HZ / _MOVING_HOP_S) + 1
            )
            sources, mics = (
                np.array([path(t) for t in times]),
                np.array([self._mics(t) for t in times]),
            )
            heard = self._room.hear_moving(dry, self._in_room(sources), self._in_room(mics))
        else:
            heard = self._room.hear(dry, self._in_room(path(0)), self._in_room(self._rig.mics))
        self._audio += sounds.unit(heard) * np.sqrt(np.mean(dry != 0))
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

    def take(self, positions: bool = False, poses: Floats | None = None) -> Take:
        """The recording, with mismatched microphones and their noise."""
        heard = mismatch(self.rng, self._audio, _MISMATCH)
        audio = np.zeros((self._rig.width, self.count), np.float32)
        audio[self._rig.columns] = sounds.with_sensor_noise(self.rng, heard, _SNR_DB)
        audio[list(self._rig.playback_columns)] = self.playback
        labels = [
            k if positions else Label("", k.source, k.start, k.end, k.azimuth_deg)
            for k in self._labels
        ]
        return Take(audio, labels, poses)

    def _mics(self, time: float) -> Floats:
        if self._pose is None:
            return self._rig.mics
        x, y, yaw_deg = self._pose(time)
        return np.asarray(self._rig.mics @ rotation(yaw_deg).T + [x, y, 0])

    def _in_room(self, points: Floats) -> Floats:
        return np.asarray(points @ self._turn.T + self._origin)


def around(azimuth_deg: float, range_m: float, height_m: float) -> Floats:
    """A place by its azimuth and level range from the origin."""
    azimuth = math.radians(azimuth_deg)
    return np.array([range_m * math.cos(azimuth), range_m * math.sin(azimuth), height_m])
