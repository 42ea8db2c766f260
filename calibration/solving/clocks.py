"""The clocks of separate devices, and whether one device's arrays really share one."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hearwhere.calibration.solving.layout import Layout
from hearwhere.edge.conventions import Bools, Floats

_CELL_M = 0.05
_FEWEST_TDOAS = 6
_UNSTEADY = 8.0  # times their deviation
# The share of TDOAs between devices that must fit, and how much worse DOAs may then get.
_STEADY = {"claps": (0.8, 1.4), "speech": (0.6, 2.2)}
_PLAY_M = 0.004  # 12 us, by which converters on one clock may differ
_LATE = {"claps": 4.0, "speech": 8.0}  # deviations
_NOISIER = 2.2


@dataclass(frozen=True)
class Lateness:
    """By how many seconds, at worst, an array runs behind the others on its device."""

    array: int
    seconds: float


def across_clocks(layout: Layout) -> Layout:
    """The fit with TDOAs between devices too, if an offset and a drift for each explain them."""
    model, trial = layout.model, layout.copy()
    if not start_clocks(trial, model.unknowns(layout.priors).clocks[:, 0] > 0):
        return layout
    trial.pairs = np.ones_like(layout.pairs)
    trial.bring_in_tdoas()
    across = np.isfinite(model.observations.tdoa_sigmas_m) & ~model.one_clock
    least_fitting, most_worse = _STEADY[model.observations.kind]
    steady = np.mean(trial.inliers()[:, len(model.row_subarrays) :][across]) > least_fitting
    steady &= trial.scales[2] < _UNSTEADY
    # TDOAs can always be met by moving the sounds; a clock that jumps shows in the DOAs.
    steady &= trial.scales[0] < most_worse * layout.scales[0] + 0.1
    return trial if steady else layout


def start_clocks(layout: Layout, arrays: Bools) -> bool:
    """Set these arrays' clocks to suit the fit so far. False if one has too few TDOAs for that."""
    model, observations = layout.model, layout.model.observations
    owners, clocks = model.owners[model.pairs], model.unknowns(layout.shared).clocks
    lates = observations.tdoas_m - model.predict(layout.shared, layout.places)[1][..., None]
    for array in np.flatnonzero(arrays):
        # A pair's first subarray is the earlier in the rig, as a leader is.
        with_leader = (owners == [model.leaders[array], array]).all(axis=1)
        sounds, pairs = np.nonzero(np.isfinite(observations.tdoa_sigmas_m) & with_leader)
        if len(sounds) < _FEWEST_TDOAS:
            return False
        log_odds = observations.log_odds[sounds, pairs]
        clocks[array] = _steady_clock(
            -lates[sounds, pairs],
            model.phases[sounds, None],
            np.exp((log_odds - log_odds[:, :1]) / 2),
            1.5 * model.free_clock[1],
        )
    return True


def _steady_clock(
    lates: Floats, phases: Floats, weights: Floats, most: float
) -> tuple[float, float]:
    """The offset and drift that most TDOAs (sound, candidate) agree on, by a Hough transform."""
    middle, fits = np.median(lates), []
    edges = middle + np.arange(-25, 25, _CELL_M)
    for drift in np.arange(-most, most, 2 * _CELL_M):
        counts = np.histogram(lates - drift * phases, edges, weights=weights)[0]
        smooth = gaussian_filter1d(counts, 5)
        fits.append((smooth.max(), edges[smooth.argmax()] + _CELL_M / 2, drift))
    return max(fits)[1:]


def with_free_clocks(layout: Layout, doas_alone: Layout | None) -> Layout:
    """The fit in which arrays on one device have an offset and a drift each, as separate ones do.

    `layout` has bent to suit any wrong clock, and one start may not get it out of that. In a room
    the other start is the fit without TDOAs. On a robot there is none, so offsets are tried.
    """
    model, starts = layout.model, [layout.copy()]
    if doas_alone is None:
        for share in (-0.2, 0.2):
            starts.append(layout.copy())
            model.unknowns(starts[-1].shared).clocks[model.followers, 0] = share * model.span_m
    else:
        fresh = layout.copy()
        fresh.shared, fresh.places = doas_alone.shared.copy(), doas_alone.places
        fresh.scales[0] = starts[0].scales[0] = doas_alone.scales[0]
        starts += [fresh] * start_clocks(fresh, np.arange(len(model.centres)) > 0)
    for start in starts:
        model.unknowns(start.priors).clocks[model.followers] = model.free_clock
        if start is not starts[0] and doas_alone is not None:
            start.tighten(0.0, 0.012 * model.span_m)
            start.tdoa_slack_m = 0.0
            start.reseed()
        start.solve(20)
    freed = min(starts, key=Layout.cost)
    freed.rescale()  # what a late array did to the fit was taken for noise
    freed.tighten(0.0)
    freed.solve(20)
    return freed


def find_lateness(freed: Layout) -> Lateness | None:
    """The array that is surely not on its device's clock, by a Wald test of each on `freed`."""
    model = freed.model
    followers = np.flatnonzero(model.followers)
    own = model.indices.clocks[followers].ravel().astype(int)
    covariance = freed.covariance()[np.ix_(own, own)] + _PLAY_M**2 * np.eye(len(own))
    tests = []
    for array in np.union1d(followers, model.leaders[followers]).tolist():
        # A late leader makes all its followers early.
        signs = (followers == array) * 1.0 - (model.leaders[followers] == array)
        design = np.kron(signs[:, None], np.eye(2))
        weighted = np.linalg.solve(covariance, design).T
        clock = np.linalg.solve(weighted @ design, weighted @ freed.shared[own])
        # Two arrays alone tie, and then the later one is named.
        tests.append((round(float(clock @ weighted @ design @ clock), 6), array, *clock.tolist()))
    statistic, array, offset_m, drift_m = max(tests)
    if statistic < _LATE[model.observations.kind] ** 2:
        return None
    most_m = offset_m + math.copysign(drift_m / 2, offset_m)
    return Lateness(int(array), most_m / model.rig.speed_of_sound)


def tdoas_contradict(layout: Layout, doas_alone: Layout | None) -> bool:
    """Whether the TDOAs on one clock spoil the DOAs, as they do when it is not one."""
    return doas_alone is not None and bool(layout.scales[0] > _NOISIER * doas_alone.scales[0])
