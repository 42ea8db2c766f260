"""Looks at one source from where the rig was before. They settle a line's side, and give range."""

from dataclasses import replace

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import bearing_filter
from hearwhere.edge.tracking.fix import Fix, Fixer
from hearwhere.edge.tracking.looks import COLUMNS, PRECISION, expected, likelihoods, moved

_MAX_LOOKS = 40
_APART_M, _APART_RADIANS = 0.12, 0.15  # before the room's echoes differ enough to count anew
_DRIFT = 0.012**2  # variance that odometry adds to an old look, for each metre or radian
_TURN_ERROR = 0.4  # of each step's change, for late poses and a wrong fix
_CONTRADICTED = 0.015  # likelihood of today's looks, below which the source must have moved


class Viewpoints:
    """Past looks, kept in the rig's present frame."""

    def __init__(self) -> None:
        self._past: Floats = np.zeros((0, COLUMNS))
        self._pending: Floats | None = None  # the last fresh looks, until the rig has moved on
        self._travel = 0.0

    def move(self, turn: Floats, shift: Floats) -> None:
        """The rig's frame has changed."""
        metres, radians = float(np.hypot(shift[0], shift[1])), abs(float(turn[1, 0]))
        self._travel += max(metres / _APART_M, radians / _APART_RADIANS)
        self._past = moved(self._past, turn, shift)
        precisions = self._past[:, PRECISION:]
        precisions /= np.sqrt(1 + _DRIFT * (metres + radians) * precisions[:, :1] ** 2)
        if self._pending is not None:
            self._pending = moved(self._pending, turn, shift)
            if self._travel >= 1:
                self._past = np.vstack([self._thinned(), self._pending])
                self._pending, self._travel = None, 0.0

    def locate(
        self, fixer: Fixer, looks: list[Floats], fresh: bool
    ) -> tuple[Fix | None, list[Floats]]:
        """The fix from today's looks and the past ones that agree, and all the looks used."""
        if fresh:
            if self._pending is None:
                self._travel = 0.0
            self._pending = np.array(looks)
        while len(self._past):
            together = np.vstack([looks, self._past])
            fix = fixer(together)
            if (
                fix is not None
                and _agreement(together[: len(looks)], fix.places, fix.weights) > _CONTRADICTED
            ):
                return fix, list(together)
            self._past = self._past[len(self._past) // 2 + 1 :]
        return fixer(np.array(looks)), looks

    def _thinned(self) -> Floats:
        if len(self._past) < _MAX_LOOKS:
            return self._past
        half = len(self._past) // 2  # the oldest looks are the far end of the baseline
        return np.vstack([self._past[:half:2], self._past[half:]])


def carry(
    fix: Fix, filters: dict[int, Floats], blanks: list[Floats], turn: Floats, shift: Floats
) -> Fix:
    """Move the places of `fix` to the rig's new frame, and each filter's point with them."""
    places = turn @ fix.places + shift[:, None]
    for sensor, state in filters.items():
        bearing_filter.shift(state, *_change(blanks[sensor], fix.places, places, fix.weights))
    return replace(fix, places=places)


@kernel
def _change(look: Floats, before: Floats, after: Floats, weights: Floats) -> tuple[Floats, float]:
    changes, mean, variance = expected(look, after) - expected(look, before), np.zeros(3), 0.0
    for axis in range(3):
        mean[axis] = np.sum(changes[axis] * weights)
        # A wrong side or range errs the same way step after step, so it counts several times.
        variance += 6 * np.sum((changes[axis] - mean[axis]) ** 2 * weights)
        variance += (_TURN_ERROR * mean[axis]) ** 2
    return mean, variance


@kernel
def _agreement(looks: Floats, places: Floats, weights: Floats) -> float:
    best = 0.0
    for look in looks:
        best = max(best, np.sum(likelihoods(look, places) * weights))
    return best
