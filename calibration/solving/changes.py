"""Whether an array has moved, turned or tilted since its rig file was written.

Each way in which one array can have changed is fitted, and set against the rig file by a
generalized likelihood ratio test. The same fits bound the changes that the claps cannot rule out.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hearwhere.calibration.solving.clocks import start_clocks
from hearwhere.calibration.solving.layout import Layout
from hearwhere.calibration.solving.sensor_model import SensorModel
from hearwhere.edge.conventions import Floats, Ints

Kind = Literal["turn", "shift", "shift and turn", "height", "tilt", "lateness"]

# Deviations added to DOAs, and to TDOAs as a share of the rig's span, from rough to final.
_SLACKS = ((0.04, 0.02), (0.005, 0.001))
_LEAST_PLAY_M, _LEAST_PLAY_YAW = 0.003, np.radians(0.6)
_COMMON_HEIGHT = 0.5  # of a clap's deviation: how far all of them may be too high or low
# Of what `geometry` allows. These few claps cannot tell a drift from a shift, nor a stretch from a
# tilt, so the priors are those of usual hardware: 70 ppm, and 1.2%.
_DRIFT_SHARE, _STRETCH_SHARE = 0.35, 0.6
_WIDE = 2.0  # metres or radians: the prior of what is set free
_SIGNIFICANT = {1: 9.0, 2: 11.5, 3: 14.0}  # the fall in cost, by the number of unknowns set free
_RIVAL, _RULED_OUT, _AGREEING = 3.0, 9.0, 0.75
# A level array feels these only at second order, so they are tried at this size.
_PROBES: dict[Kind, float] = {"height": 0.7, "tilt": np.radians(30)}


@dataclass(frozen=True)
class Change:
    """One way in which one array may differ from the rig file, as the claps have it."""

    array: int
    kind: Kind
    sizes: Floats  # in metres and radians, in the order of `Unknowns`
    excess: float  # by how much its fall in cost is over what chance gives
    bound: float  # the size above which the claps rule it out; infinite if they do not
    layout: Layout


@dataclass(frozen=True)
class Comparison:
    """The rig file against the claps."""

    layout: Layout  # the best fit
    changes: list[Change]  # all that were tried, likeliest first

    @property
    def found(self) -> list[Change]:
        """The likeliest change if it is significant, and those that fit nearly as well."""
        least = max(0.0, self.changes[0].excess - _RIVAL)
        return [change for change in self.changes if change.excess > least]

    @property
    def agrees(self) -> bool:
        """Whether the best fit explains most of what was measured."""
        measured = np.isfinite(self.layout.sigmas()).sum()
        return bool(self.layout.inliers().sum() >= _AGREEING * measured)


def compare(model: SensorModel, places: Floats, sigmas_m: Floats, kinds: list[Kind]) -> Comparison:
    """Test each kind of change. The claps were at `places` (clap, 3), to within `sigmas_m` (3,)."""
    layout = replace(Layout.start(model, [], None), places=places, marked=places)
    layout.mark_sigmas_m, layout.slack = sigmas_m, 0.1
    priors, arrays = model.unknowns(layout.priors), model.rig.arrays
    priors.lifts[:] = [max(array.position_std_m, _LEAST_PLAY_M) for array in arrays]
    priors.poses[:, :2] = priors.lifts[:, None]
    priors.poses[:, 2] = [max(array.yaw_std, _LEAST_PLAY_YAW) for array in arrays]
    priors.height[:] = _COMMON_HEIGHT * sigmas_m[2]
    priors.bends[:] *= np.append(model.walled[model.owners[model.row_subarrays]], False)[:, None]
    priors.stretches[:] *= _STRETCH_SHARE
    priors.clocks[:, 1] *= _DRIFT_SHARE
    layout.solve(8)
    layout.pairs = model.one_clock
    across = layout.copy()
    if not model.one_clock.all() and start_clocks(across, priors.clocks[:, 0] > 0):
        model.unknowns(across.shared).clocks[:, 1] = 0
        across.pairs = np.ones_like(across.pairs)
        if (comparison := _compare(across, kinds)).agrees:  # or else a clock may have jumped
            return comparison
    return _compare(layout, kinds)


def _compare(start: Layout, kinds: list[Kind]) -> Comparison:
    model = start.model
    as_stated = _fitted(start)
    changes = [
        (_probe if kind in _PROBES else _set_free)(as_stated, array, kind)
        for array in range(len(model.centres))
        for kind in kinds
        if kind != "lateness" or model.followers[array]
    ]
    changes.sort(key=lambda change: -change.excess)
    return Comparison(changes[0].layout if changes[0].excess > 0 else as_stated, changes)


def _set_free(as_stated: Layout, array: int, kind: Kind, start: Layout | None = None) -> Change:
    layout, own = (start or as_stated).copy(), _indices(as_stated.model, array, kind)
    layout.priors[own] = _WIDE
    layout = _fitted(layout)
    fall = (as_stated.cost() - layout.cost()) / _noisiness(layout)
    sizes, covariance = layout.shared[own], layout.covariance()[np.ix_(own, own)]
    bound = np.linalg.norm(sizes) + np.sqrt(_RULED_OUT * np.linalg.eigvalsh(covariance)[-1])
    return Change(array, kind, sizes, fall - _SIGNIFICANT[len(own)], float(bound), layout)


def _probe(as_stated: Layout, array: int, kind: Kind) -> Change:
    """Hold the change at its probe's size in each direction, and free it from the best of those."""
    model, size = as_stated.model, _PROBES[kind]
    own, fits = _indices(model, array, kind), []
    steps = np.eye(len(own))
    for step in np.vstack([steps, -steps]):
        trial = as_stated.copy()
        trial.shared[own], trial.priors[own] = size * step, 0
        fits.append(_fitted(trial))
    best = min(fits, key=Layout.cost)
    rise = (best.cost() - as_stated.cost()) / _noisiness(as_stated)
    bound = size * (_RULED_OUT / rise) ** 0.25 if rise > _RULED_OUT else np.inf
    return replace(_set_free(as_stated, array, kind, best), bound=bound)


def _indices(model: SensorModel, array: int, kind: Kind) -> Ints:
    """Where the unknowns of a change are among the shared ones."""
    at = model.indices
    by_kind = {
        "turn": at.poses[array, 2:],
        "shift": at.poses[array, :2],
        "shift and turn": at.poses[array],
        "height": at.lifts[array : array + 1],
        "tilt": at.tilts[array, : 1 if model.level_lines[array] else 2],
        "lateness": at.clocks[array, :1],
    }
    return np.asarray(by_kind[kind], int)


def _fitted(start: Layout) -> Layout:
    layout = start.copy()
    for slack, share in _SLACKS:
        layout.slack, layout.tdoa_slack_m = slack, share * layout.model.span_m
        layout.solve(6)
    return layout


def _expected_cost(layout: Layout) -> float:
    """What chance leaves of a right model: one for each measurement, as its weight counts it."""
    return float(layout.weights() ** 2 @ np.isfinite(layout.sigmas()).sum(axis=1))


def _noisiness(layout: Layout) -> float:
    """By how much a fit is worse than its deviations predict, which discounts what it gains."""
    return max(1.0, layout.cost() / _expected_cost(layout))
