"""Looks at one source from where the rig was before. They settle a line's side, and give range."""

import math

import numpy as np

from hearwhere.edge.conventions import Floats, Record
from hearwhere.edge.fusion.fix import Fix, Fixer
from hearwhere.edge.fusion.measurements import (
    COLUMNS,
    ORIGIN,
    POINT,
    PRECISION,
    likelihoods,
    moments,
    predicted,
)
from hearwhere.edge.fusion.numerics import weighted_sum
from hearwhere.edge.fusion.pose import Motion
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import bearing_filter
from hearwhere.edge.tracking.track import NEVER

_MAX_LOOKS = 40
_APART_M, _APART_RADIANS = 0.12, 0.15  # before the room's echoes differ enough to count anew
_DRIFT = 0.012**2  # variance that odometry adds to an old measurement, for each metre or radian
_TURN_ERROR = 0.4  # of each step's change, for late poses and a wrong fix
_CONTRADICTED = 0.015  # likelihood of today's measurements, below which the source must have moved
_NO_LOOKS = np.zeros((0, COLUMNS))


class Viewpoints:
    """Past measurements, kept in the rig's present frame."""

    def __init__(self) -> None:
        self._past: Floats = _NO_LOOKS
        self._pending: Floats | None = (
            None  # the last fresh measurements, until the rig has moved on
        )
        self._travel = 0.0

    def move(self, motion: Motion) -> None:
        """The rig's frame has changed."""
        metres, radians = math.hypot(*motion[1:]), abs(motion[0])
        self._travel += max(metres / _APART_M, radians / _APART_RADIANS)
        _move_looks(self._past, motion, _DRIFT * (metres + radians))
        if self._pending is not None:
            _move_looks(self._pending, motion, 0.0)
            if self._travel >= 1:
                self._past = np.concatenate([self._thinned(), self._pending])
                self._pending, self._travel = None, 0.0

    def locate(self, fixer: Fixer, measurements: Floats, fresh: bool) -> tuple[Fix | None, Floats]:
        """The fix from today's DOAs and the past ones that agree, and all that were used."""
        if fresh:
            if self._pending is None:
                self._travel = 0.0
            self._pending = measurements.copy()
        while len(self._past):
            together = np.concatenate([measurements, self._past])
            fix = fixer(together)
            if (
                fix is not None
                and _agreement(measurements, fix.places, fix.weights) > _CONTRADICTED
            ):
                return fix, together
            self._past = self._past[len(self._past) // 2 + 1 :]
        return fixer(measurements), measurements

    def _thinned(self) -> Floats:
        if len(self._past) < _MAX_LOOKS:
            return self._past
        half = len(self._past) // 2  # the oldest measurements are the far end of the baseline
        return np.concatenate([self._past[:half:2], self._past[half:]])


@kernel
def carry(track: Record, models: Floats, before: Floats, weights: Floats, motion: Motion) -> Floats:
    """A fix's places in the rig's new frame. The track's points are moved with them."""
    after, cos, sin = before.copy(), np.cos(motion[0]), np.sin(motion[0])
    for n in range(weights.size):
        after[0, n] = cos * before[0, n] - sin * before[1, n] + motion[1]
        after[1, n] = sin * before[0, n] + cos * before[1, n] + motion[2]
    for subarray in range(len(models)):
        changes = predicted(models[subarray], after) - predicted(models[subarray], before)
        change, variance = moments(changes, weights)
        for axis in range(3):
            track.foreseen[subarray, axis] += change[axis]
        if track.heard_by[subarray] != NEVER:
            # A wrong side or range errs the same way step after step, so it counts several times.
            variance = 6 * variance + _TURN_ERROR**2 * weighted_sum(change, change)
            bearing_filter.shift(track.filters[subarray], change, variance)
    return after


@kernel
def _move_looks(measurements: Floats, motion: Motion, drift: float) -> None:
    cos, sin = np.cos(motion[0]), np.sin(motion[0])
    for measurement in measurements:
        for first in range(ORIGIN, POINT, 3):  # the origin and each axis
            x, y = measurement[first], measurement[first + 1]
            measurement[first], measurement[first + 1] = cos * x - sin * y, sin * x + cos * y
        measurement[ORIGIN], measurement[ORIGIN + 1] = (
            measurement[ORIGIN] + motion[1],
            measurement[ORIGIN + 1] + motion[2],
        )
        widening = np.sqrt(1 + drift * measurement[PRECISION] ** 2)
        for axis in range(3):
            measurement[PRECISION + axis] /= widening


@kernel
def _agreement(measurements: Floats, places: Floats, weights: Floats) -> float:
    best = 0.0
    for measurement in measurements:
        best = max(best, weighted_sum(likelihoods(measurement, places), weights))
    return best
