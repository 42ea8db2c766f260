"""The default method: a small network picks the bins that hold direct sound, and those vote.

Geometry stays outside the network, so one model serves any array in any room.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.features import steering
from hearwhere.edge.features.background import steadiness
from hearwhere.edge.features.direct_path import SETTINGS, STEERED_BINS, FrontEnd
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import load_model
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import BAND_HZ, STEADY_SHARE, Listener, Method, Options, Votes
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.edge.rig.model import Part, Rig

LEAST_LOG_WEIGHT = -4.0
# After this much bare background the cues' history has settled, and nothing runs until a sound.
_SETTLING_STEPS = 12
_WORTH_DOUBTING = 0.3  # a peak's chance


class WeightedBins(Listener):
    """`weigh` maps the front end's output to (1, log weight/log sharpness, frame, bin)."""

    def __init__(
        self, part: Part, speed_of_sound: float, weigh: Callable[[Floats], Floats]
    ) -> None:
        self.grid = direction_grid(part.mics, part.facing)
        self._front = FrontEnd(part.mics, self.grid, speed_of_sound)
        self._weigh = weigh
        self._offsets_m = self.grid.leads_m(part.mics, np.diag(self.grid.acuity > 0))
        self._rows: tuple[Any, ...] = (
            np.empty((STEERED_BINS, len(self.grid.points)), np.float32),
            *np.empty((2, STEERED_BINS), np.int64),
            np.empty((STEERED_BINS, len(part.mics)), np.complex64),
        )
        self._first_rows = functools.cache(lambda n: Votes(*(rows[:n] for rows in self._rows)))

    def hear(self, samples: Floats) -> Votes:
        """See `Listener`."""
        front = self._front
        front.study(samples)
        if front.still_steps > _SETTLING_STEPS:
            front.adapt()
            return self._first_rows(0)
        logs = self._weigh(front.describe())
        if self.top_hz < math.inf:
            front.loudness[:, int(self.top_hz / BAND_HZ) :] = 0
        found = front.loudness, front.units, front.parts, front.whitener.steering
        return self._first_rows(_vote(logs, *found, *self._rows))

    def restart(self) -> None:
        """See `Listener`."""
        self._front.restart()

    def forget(self, keep_steady: bool) -> None:
        """See `Listener`."""
        self._front.forget(keep_steady)

    def study(self, samples: Floats) -> None:
        """See `Listener`."""
        self._front.study(samples)

    def steadiness(self, point: Floats) -> float:
        """See `Listener`."""
        return steadiness(*self._front.background.direction, self._offsets_m, point)

    def drop_rattles(self, votes: Votes, shares: Floats, points: Floats, chances: Floats) -> None:
        """See `Listener`."""
        assert votes.bands is not None
        background, peaks = self._front.background, (votes.bands, shares, points, chances)
        _drop_rattles(*peaks, background.at_floor, *background.direction, self._offsets_m)

    def rewind(self) -> None:
        """See `Listener`."""
        self._front.rewind()


@kernel
def _vote(
    logs: Floats,
    loudness: Floats,
    units: Floats,
    parts: Floats,
    vectors: Floats,
    scores: Floats,
    bands: Ints,
    times: Ints,
    spectra: Complexes,
) -> int:
    chosen = np.empty(len(scores), np.int64)
    chosen = chosen[: steering.choose_bins(logs[0, 0], loudness, LEAST_LOG_WEIGHT, chosen)]
    steering.misfits(units, vectors, chosen, scores)
    steering.weigh_misfits(logs[0], chosen, scores)
    steering.describe_bins(parts, chosen, bands, times, spectra)
    return chosen.size


@kernel
def _drop_rattles(
    bands: Ints,
    shares: Floats,
    points: Floats,
    chances: Floats,
    at_floor: Floats,
    covariance: Floats,
    mean_power: Floats,
    steps: Ints,
    wavenumbers: Floats,
    offsets_m: Floats,
) -> None:
    for peak in range(len(shares)):
        if chances[peak] > _WORTH_DOUBTING:
            quiet = 0.0
            for row in range(bands.size):
                quiet += shares[peak, row] * (at_floor[bands[row]] - 0.5)
            if quiet > 0:
                point = points[peak].copy()
                share = steadiness(covariance, mean_power, steps, wavenumbers, offsets_m, point)
                chances[peak] *= share <= STEADY_SHARE


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    model = load_model(options.model, "direct-path", SETTINGS)
    network = open_backend(model, options.backend)
    return Method(
        listen=lambda part: WeightedBins(part, rig.speed_of_sound, network.infer),
        errors=model_errors(model),
        learns_background=True,
    )
