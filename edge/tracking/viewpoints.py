"""A source's DOAs from where the rig was before. They settle a line's side, and give range."""

import math

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats
from hearwhere.edge.fusion.fix import Fix, Fixer
from hearwhere.edge.fusion.measurements import (
    AXES,
    COLUMNS,
    HEADING_DRIFT,
    ORIGIN,
    POINT,
    PRECISION,
    TRAVEL,
    likelihoods,
)
from hearwhere.edge.fusion.pose import Motion
from hearwhere.edge.jit import kernel

_MAX_MEASUREMENTS = 32
_APART_M, _APART_RADIANS = 0.12, 0.15  # before the room's echoes differ enough to count anew
_RANDOM_WALK = 0.012**2  # variance that odometry adds to an old DOA, for each metre or radian
# The deviation of the odometry's heading grows while the rig moves. It stops growing at last,
# because by then the robot itself lives in the frame that has drifted.
_DRIFT_A_STEP, _MOST_DRIFT = math.radians(0.2) * STEP_S, math.radians(6)
_CONTRADICTED = 0.015  # likelihood of today's DOAs, below which the source may have moved
_PATIENCE = 12  # such fixes in a row, before the past is let go; an echo misleads for less long
_NO_MEASUREMENTS = np.zeros((0, COLUMNS))


class Viewpoints:
    """Past measurements, kept in the rig's present frame."""

    def __init__(self) -> None:
        self._past: Floats = _NO_MEASUREMENTS
        self._pending: Floats | None = None  # the last fresh ones, until the rig has moved on
        self._moved_on, self._contradictions = 0.0, 0
        self._start = 0j  # where the rig was when the source was first heard
        self._heading_drift = 0.0

    def move(self, moved: Motion) -> None:
        """The rig's frame has changed."""
        turn, shift = moved[0], complex(moved[1], moved[2])
        self._start = self._start * complex(math.cos(turn), math.sin(turn)) + shift
        self._heading_drift = min(self._heading_drift + _DRIFT_A_STEP, _MOST_DRIFT)
        self._moved_on += max(abs(shift) / _APART_M, abs(turn) / _APART_RADIANS)
        _move(self._past, moved, _RANDOM_WALK * (abs(shift) + abs(turn)))
        if self._pending is not None:
            _move(self._pending, moved, 0.0)
            if self._moved_on >= 1:
                self._past = np.concatenate([self._past, self._pending])
                self._pending, self._moved_on = None, 0.0

    def locate(self, fixer: Fixer, today: Floats, fresh: bool) -> tuple[Fix | None, Floats]:
        """The fix from today's DOAs and the past ones that agree, and all that were used."""
        if self._heading_drift:
            today[:, TRAVEL], today[:, TRAVEL + 1] = -self._start.real, -self._start.imag
            today[:, HEADING_DRIFT] = self._heading_drift
        if fresh:
            if self._pending is None:
                self._moved_on = 0.0
            self._pending = today.copy()
        if len(self._past):
            together = np.concatenate([today, self._past])
            fix = fixer(together)
            if fix is not None and _agreement(today, fix.places, fix.weights) > _CONTRADICTED:
                self._contradictions = 0
                while len(self._past) > _MAX_MEASUREMENTS:
                    redundant = _most_redundant(self._past, fix.summary["mean"])
                    self._past = np.delete(self._past, redundant, axis=0)
                return fix, together
            self._contradictions += 1
            if self._contradictions > _PATIENCE:
                self._past = self._past[len(self._past) // 2 + 1 :]
        return fixer(today), today


@kernel
def _move(measurements: Floats, moved: Motion, variance: float) -> None:
    cos, sin = np.cos(moved[0]), np.sin(moved[0])
    for measurement in measurements:
        for first in range(ORIGIN, POINT, 3):  # the origin, each axis and the travel
            x, y = measurement[first], measurement[first + 1]
            measurement[first], measurement[first + 1] = cos * x - sin * y, sin * x + cos * y
        measurement[ORIGIN] += moved[1]
        measurement[ORIGIN + 1] += moved[2]
        widening = np.sqrt(1 + variance * measurement[PRECISION] ** 2)
        for axis in range(3):
            measurement[PRECISION + axis] /= widening


@kernel
def _agreement(measurements: Floats, places: Floats, weights: Floats) -> float:
    best = 0.0
    for measurement in measurements:
        best = max(best, float(likelihoods(measurement, places) @ weights))
    return best


@kernel
def _most_redundant(measurements: Floats, place: Floats) -> int:
    """Of the two that see `place` most alike, in direction and in heading, the less precise."""
    views = np.empty((len(measurements), 4))
    for row, measurement in enumerate(measurements):
        x, y = place[0] - measurement[ORIGIN], place[1] - measurement[ORIGIN + 1]
        views[row, 0], views[row, 1] = x / np.hypot(x, y), y / np.hypot(x, y)
        # Turning tells a line's side, but it gives no range, so it counts for less.
        views[row, 2], views[row, 3] = measurement[AXES] / 4, measurement[AXES + 1] / 4
    least, redundant = np.inf, 0
    for row in range(len(views)):
        for other in range(row):
            squared = 0.0
            for column in range(4):
                squared += (views[row, column] - views[other, column]) ** 2
            if squared < least:
                vaguer = measurements[row, PRECISION] <= measurements[other, PRECISION]
                least, redundant = squared, row if vaguer else other
    return redundant
