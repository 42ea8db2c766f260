"""What all the arrays measured of each sound: its direction from each, and delays between them."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.model import Rig

LATEST_START_S = 20.0  # of one device after another


@dataclass(frozen=True)
class Sightings:
    """Listeners are the rig's `parts`. What one did not measure has an infinite deviation."""

    kind: str  # "claps" or "speech"
    times_s: Floats  # (sound,)
    points: Floats  # (sound, part, 3) unit direction along the part's `principal_axes`
    sigmas: Floats  # (sound, part, 3)
    paths_m: Floats  # (sound, pair, rival) how much further the pair's first part is
    merits: Floats  # (sound, pair, rival) log odds of each rival
    path_sigmas_m: Floats  # (sound, pair)
    walls_m: dict[int, float] = field(default_factory=dict)  # by array, where one was heard

    def __len__(self) -> int:
        return len(self.times_s)

    def only(self, sounds: Ints) -> "Sightings":
        """Some of the sounds."""
        tables = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **{name: table[sounds] for name, table in tables.items()})

    def heard_by(self, parts: int) -> "Sightings":
        """The sounds of which at least so many parts have a direction."""
        return self.only(np.flatnonzero(np.isfinite(self.sigmas[:, :, 0]).sum(axis=1) >= parts))


def part_pairs(rig: Rig) -> Ints:
    """(pair, 2) indices in `rig.parts`."""
    return np.array(list(itertools.combinations(range(len(rig.parts)), 2)), int).reshape(-1, 2)


def blank_sightings(kind: str, rig: Rig, times_s: Floats, rivals: int = 1) -> Sightings:
    """Sounds of which nothing is measured yet."""
    directions, pairs = (len(times_s), len(rig.parts), 3), (len(times_s), len(part_pairs(rig)))
    paths, merits = np.zeros((2, *pairs, rivals))
    unknown = np.full(directions, np.inf), np.full(pairs, np.inf)
    return Sightings(kind, times_s, np.zeros(directions), unknown[0], paths, merits, unknown[1])
