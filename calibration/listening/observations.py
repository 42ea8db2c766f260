"""What all the arrays measured of each sound: its DOA at each, and the TDOAs between them."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hearwhere.calibration.listening.wall import Wall
from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.model import Rig

LATEST_START_S = 20.0  # of one device after another


@dataclass(frozen=True)
class Observations:
    """DOAs and TDOAs, the latter as lengths. What was not measured has an infinite deviation."""

    kind: str  # "claps" or "speech"
    times_s: Floats  # (sound,)
    doas: Floats  # (sound, subarray, 3) unit direction along the subarray's `principal_axes`
    doa_sigmas: Floats  # (sound, subarray, 3)
    tdoas_m: Floats  # (sound, pair, candidate) how much further the pair's first subarray is
    log_odds: Floats  # (sound, pair, candidate) that it is the direct path
    tdoa_sigmas_m: Floats  # (sound, pair)
    walls: dict[int, Wall] = field(default_factory=dict)  # by array, where one was heard

    def __len__(self) -> int:
        return len(self.times_s)

    def only(self, sounds: Ints) -> "Observations":
        """Some of the sounds."""
        tables = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        kept: dict[str, Any] = {name: table[sounds] for name, table in tables.items()}
        return replace(self, **kept)

    def heard_by(self, subarrays: int) -> "Observations":
        """The sounds of which at least so many subarrays have a DOA."""
        counts = np.isfinite(self.doa_sigmas[:, :, 0]).sum(axis=1)
        return self.only(np.flatnonzero(counts >= subarrays))


def subarray_pairs(rig: Rig) -> Ints:
    """(pair, 2) indices in `rig.subarrays`."""
    return np.array(list(itertools.combinations(range(len(rig.subarrays)), 2)), int).reshape(-1, 2)


def empty_observations(kind: str, rig: Rig, times_s: Floats, candidates: int = 1) -> Observations:
    """Sounds of which nothing is measured yet."""
    doas = np.zeros((len(times_s), len(rig.subarrays), 3))
    pairs = len(times_s), len(subarray_pairs(rig))
    tdoas, log_odds = np.zeros((2, *pairs, candidates))
    return Observations(kind, times_s, doas, doas + np.inf, tdoas, log_odds, np.full(pairs, np.inf))
