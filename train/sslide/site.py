"""A rig in its room, and what it hears there."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.place_map import FRAME, PlaceMap
from hearwhere.edge.rig.model import Rig
from hearwhere.train.evaluation.paper_room import SIZE, SNR_DB
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.arrays import mismatch
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room

Triple = tuple[float, float, float]

MAX_ORDER = 48  # in the paper's room at 0.8 s, each later echo has lost 40 dB to the walls
_CLEAR_OF_MICS_M = 0.25
_MOST_SKEW = 640  # samples between the starts of two boards' streams


@dataclass(frozen=True, repr=False)
class Site:
    """The room's walls are parallel to the rig's axes, with a corner at minus `origin`."""

    rig: Rig
    size: Triple
    origin: Triple = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        room = " x ".join(f"{side:g}" for side in self.size)
        for array in self.rig.arrays:
            if not Room(self.size, 0).holds(array.mics + self.origin):
                centre = ", ".join(f"{value:g}" for value in (array.centre + self.origin).round(2))
                raise InputError(
                    f"{self.rig.origin}: array {array.name!r} at ({centre}) is not inside the "
                    f"{room} m room. Check --room, and place the rig in it with --origin."
                )
        low, high = self.box(0.3)
        corners = np.linalg.norm(np.array([low, high])[:, None] - self.rig.mics, axis=2)
        if (low > high).any() or corners.min(axis=1).max() < 2 * _CLEAR_OF_MICS_M:
            raise InputError(
                f"{self.rig.origin}: its area leaves talkers no space in the {room} m room. "
                "Check [area], --room and --origin."
            )

    def __repr__(self) -> str:
        """All that a recording depends on, for the keys of caches and checkpoints."""
        rig = self.rig
        arrays = [(array.device, array.mics.round(6).tolist()) for array in rig.arrays]
        return repr((arrays, rig.speed_of_sound, self.size, self.origin, np.array(self.box(0))))

    def box(self, margin_m: float) -> tuple[Floats, Floats]:
        """The corners, in the rig's frame, of where talkers may be."""
        anywhere, rig = (-np.inf, np.inf), self.rig
        low, high = np.array([rig.area_x or anywhere, rig.area_y or anywhere, rig.talker_heights]).T
        corner = -np.array(self.origin)
        return np.maximum(low, corner + margin_m), np.minimum(high, corner + self.size - margin_m)

    def place_map(self, cell_m: float) -> PlaceMap:
        """Cells grow in a room larger than the paper's, so that a map costs about the same."""
        low, high = self.box(0)
        width, depth = (high - low)[:2].tolist()
        cell_m *= max(1.0, math.sqrt(width * depth / (SIZE[0] * SIZE[1])))
        # Two halvings and two doublings give a side back only if it is 4k + 1.
        columns, rows = (4 * max(math.ceil(s / cell_m / 4 - 1e-6), 1) + 1 for s in (width, depth))
        corner = (float(low[0]), float(low[1]), float(low[2] + high[2]) / 2)
        return PlaceMap(corner, rows, columns, cell_m)

    def random_place(self, rng: np.random.Generator, margin_m: float) -> Floats:
        """A talker's place in the rig's frame."""
        while True:
            place = rng.uniform(*self.box(margin_m))
            if np.linalg.norm(self.rig.mics - place, axis=1).min() > _CLEAR_OF_MICS_M:
                return np.asarray(place)

    def room(self, rt60_s: float) -> Room:
        """The simulator's room, whose frame is the rig's plus `origin`."""
        return Room(self.size, rt60_s, self.rig.speed_of_sound, max_order=MAX_ORDER)


@dataclass(frozen=True)
class Scenes:
    """One talker at a random place.

    The paper's scenes have ideal microphones and white noise. `varied` ones add what a real
    installation does: uneven walls, unequal and misplaced microphones, noise, and separate clocks.
    """

    site: Site
    speech: Corpus
    rt60_s: tuple[float, float]
    frames: int
    varied: bool = False

    @property
    def clocks(self) -> list[int]:
        """For each array; equal where they are heard in step."""
        arrays = self.site.rig.arrays
        return list(range(len(arrays))) if self.varied else [array.device for array in arrays]

    def hear(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Audio (mic, sample) at about unit RMS, and the talker's place."""
        site, count = self.site, self.frames * FRAME
        place = site.random_place(rng, 0.15 if self.varied else 0.3)
        room, mics = site.room(rng.uniform(*self.rt60_s)), site.rig.mics + site.origin
        # Half of the varied clips are cut from the middle of a sound, with its echoes.
        lead = 4000 * (self.varied and rng.random() < 0.5)
        dry = self.speech.excerpt(rng, (lead + count + _MOST_SKEW) / RATE_HZ)
        if self.varied:
            audio, snr_db = self._hear_roughly(rng, room, dry, place), rng.uniform(15, 50)
        else:
            audio, snr_db = room.hear(dry, place + site.origin, mics), SNR_DB
        starts = lead + rng.integers(_MOST_SKEW, size=len(self.clocks)) * (max(self.clocks) > 0)
        sizes = [len(array.mics) for array in site.rig.arrays]
        rows = zip(audio, np.repeat(starts[self.clocks], sizes), strict=True)
        audio = np.array([row[start : start + count] for row, start in rows])
        return sounds.with_sensor_noise(rng, sounds.unit(audio), snr_db), place

    def _hear_roughly(
        self, rng: np.random.Generator, room: Room, dry: Floats, place: Floats
    ) -> Floats:
        site, severity = self.site, rng.uniform(0, 1) * (rng.random() < 0.5)
        factors = np.exp(0.5 * severity * rng.standard_normal(6))
        room = replace(room, wall_factors=tuple(factors / factors.mean()))
        moved = [a.mics + rng.uniform(-0.04, 0.04, 3) * severity for a in site.rig.arrays]
        mics = (
            np.vstack(moved) + site.origin + rng.normal(0, 0.0004 * severity, site.rig.mics.shape)
        )
        mics = np.clip(mics, 0.003, np.array(site.size) - 0.003)
        dry = sounds.colour(rng, dry, rng.normal(0, 1), 2)
        audio = sounds.unit(room.hear(dry, place + site.origin, mics))
        if rng.random() < 0.2:
            audio += sounds.diffuse_noise(rng, mics, len(dry)) * sounds.gain(-rng.uniform(10, 35))
        return mismatch(rng, audio, severity)
