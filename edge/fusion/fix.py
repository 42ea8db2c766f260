"""The fix: what the position posterior says of a source. Azimuth always, position sometimes."""

import math
from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import Floats, Record, Records
from hearwhere.edge.fusion.measurements import (
    AXES,
    KIND,
    LINE,
    ORIGIN,
    PLACE,
    TDOA,
    likelihoods,
    weighted_covariance,
)
from hearwhere.edge.fusion.posterior import OUTSIDE, SAMPLES, rig_prior, sample_posterior
from hearwhere.edge.fusion.systematic import systematic_covariances
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig

_UNRESOLVED = 0.03  # a side with this much of the weight is still possible
_FRONT_PREFERENCE = 2.0
_ON_AXIS = math.radians(6)
_LOOSEST = 0.3  # deviation of a position over its distance
_LOOSEST_FROM_HEIGHT = 0.15  # stricter where range rests on the assumed height alone
_PARALLAX = math.radians(3)  # between two viewpoints, under which they say nothing of range
_POOR_FIT = 0.05
_KURTOSIS = 2.0
_TEMPERING = 0.6  # rival fixes' odds rest on models of echoes that are only roughly right

SUMMARY = np.dtype(
    [
        ("azimuth", "f8"),
        ("azimuth_std", "f8"),
        ("mirror", "f8"),  # NaN where the side is known
        ("elevation", "f8"),
        ("mean", "f8", 3),  # of the likelier side, even where too uncertain to report
        ("covariance", "f8", 3),  # xx, xy and yy
        ("evidence", "f8"),
        ("located", "?"),  # whether there is a position to report
    ],
    align=True,
)


class Fix(NamedTuple):
    """In the rig's frame, as it stood when the fix was made."""

    summary: Record
    places: Floats  # (3, sample)
    weights: Floats


class Fixer:
    """Makes fixes for one rig."""

    def __init__(self, rig: Rig) -> None:
        self._prior = rig_prior(rig)
        self._has_area = bool(rig.area_x or rig.area_y)
        self._open_prior = rig_prior(rig, outside=OUTSIDE)
        self._centres = np.array([array.centre for array in rig.arrays])
        self._array_stds = np.array([(array.position_std_m, array.yaw_std) for array in rig.arrays])
        self._mics_height = float(rig.mics[:, 2].mean())

    def __call__(self, measurements: Floats) -> Fix | None:
        """None if the measurements put the source outside the rig's area."""
        places, weights, evidence = sample_posterior(measurements, self._prior)
        if not evidence > 0:
            return None
        strained = self._has_area and _strained(measurements, places, weights, self._prior)
        if strained and evidence < OUTSIDE * sample_posterior(measurements, self._open_prior)[2]:
            return None
        summary = np.empty(1, SUMMARY)[0]
        _summarize(
            measurements,
            places,
            weights,
            evidence,
            self._prior,
            self._centres,
            self._array_stds,
            self._mics_height,
            summary,
        )
        return Fix(summary, places, weights)


def likeliest(rivals: list[Fix], log_odds: list[float]) -> Fix:
    """The fix with the best odds, made as uncertain as the others' chances require."""
    best, summaries = log_odds.index(max(log_odds)), np.empty(len(rivals), SUMMARY)
    for index, fix in enumerate(rivals):
        summaries[index] = fix.summary
    _widen(summaries, np.array(log_odds), best)
    return rivals[best]._replace(summary=summaries[best])


@kernel
def _widen(summaries: Records, log_odds: Floats, index: int) -> None:
    best, total, variance, xx, xy, yy = summaries[index], 0.0, 0.0, 0.0, 0.0, 0.0
    for rival in range(len(summaries)):
        other, chance = summaries[rival], np.exp(_TEMPERING * (log_odds[rival] - log_odds[index]))
        turn = np.arccos(np.cos(other.azimuth - best.azimuth))
        if not np.isnan(other.mirror):
            turn = min(turn, np.arccos(np.cos(other.mirror - best.azimuth)))
        variance += chance * (other.azimuth_std**2 + turn**2)
        x, y = other.mean[0] - best.mean[0], other.mean[1] - best.mean[1]
        own = (other if other.located else best).covariance
        xx, yy = xx + chance * (own[0] + x * x), yy + chance * (own[2] + y * y)
        xy, total = xy + chance * (own[1] + x * y), total + chance
    best.azimuth_std = np.sqrt(variance / total)
    best.covariance[0], best.covariance[1], best.covariance[2] = xx / total, xy / total, yy / total


@kernel
def _strained(measurements: Floats, places: Floats, weights: Floats, prior: Floats) -> bool:
    """Whether keeping to the area has cost a measurement its fit, or has failed."""
    for axis in range(2):
        if not prior[2 * axis] <= places[axis] @ weights <= prior[2 * axis + 1]:
            return True
    for measurement in measurements:
        if measurement[KIND] != TDOA and likelihoods(measurement, places) @ weights < _POOR_FIT:
            return True
    return False


@kernel
def _loosest(measurements: Floats, place: Floats, prior: Floats) -> float:
    """How loose a position may be; 0 if nothing measures range, whatever the prior suggests."""
    from_height, first = False, measurements[0, ORIGIN:AXES]
    for measurement in measurements:
        origin = measurement[ORIGIN:AXES]
        baseline = np.linalg.norm(origin - first)
        near, far = np.linalg.norm(origin - place), np.linalg.norm(first - place)
        parallax_squared = (baseline**2 - (near - far) ** 2) / (near * far)
        if measurement[KIND] in (PLACE, TDOA) or (
            baseline > 0.1 and parallax_squared > _PARALLAX**2
        ):
            return _LOOSEST
        clearance = max(prior[4] - measurement[ORIGIN + 2], measurement[ORIGIN + 2] - prior[5])
        from_height |= measurement[KIND] != LINE and clearance > 0.3
    return _LOOSEST_FROM_HEIGHT * from_height


@kernel
def _moments(places: Floats, weights: Floats) -> tuple[Floats, tuple[float, float, float]]:
    """The mean, and the covariance as xx, xy and yy."""
    mean, x, y = np.empty(3), places[0], places[1]
    for axis in range(3):
        mean[axis] = places[axis] @ weights
    return mean, (
        weighted_covariance(x, x, weights),
        weighted_covariance(x, y, weights),
        weighted_covariance(y, y, weights),
    )


@kernel
def _angles(
    places: Floats, weights: Floats, ox: float, oy: float, oz: float
) -> tuple[float, float, float]:
    """Mean azimuth from the point (ox, oy, oz), its deviation, and mean elevation."""
    xs, ys, zs = places[0], places[1], places[2]
    x = y = level = up = 0.0
    for n in range(weights.size):
        across = np.sqrt((xs[n] - ox) ** 2 + (ys[n] - oy) ** 2) + 1e-12
        share, slant = weights[n] / across, weights[n] / np.sqrt(across**2 + (zs[n] - oz) ** 2)
        x, y = x + share * (xs[n] - ox), y + share * (ys[n] - oy)
        level, up = level + slant * across, up + slant * (zs[n] - oz)
    azimuth = np.arctan2(y, x)
    x, y = np.cos(azimuth), np.sin(azimuth)
    second = fourth = 0.0
    for n in range(weights.size):
        across = np.sqrt((xs[n] - ox) ** 2 + (ys[n] - oy) ** 2) + 1e-12
        chord_squared = 2 - 2 * (x * (xs[n] - ox) + y * (ys[n] - oy)) / across
        second += weights[n] * chord_squared
        fourth += weights[n] * chord_squared**2
    # An unknown range makes a long tail, which two plain deviations would not cover.
    chord = np.sqrt(max(second, np.sqrt(fourth / _KURTOSIS), 1e-9))
    return azimuth, 2 * np.arcsin(min(chord / 2, 1.0)), np.arctan2(up, level)


@kernel
def _looseness(mean: Floats, covariance: tuple[float, float, float], centres: Floats) -> float:
    """The ellipse's major deviation over the mean distance from the arrays."""
    (a, b, c), away = covariance, 0.0
    for centre in centres:
        away += float(np.linalg.norm(centre - mean)) / len(centres)
    return float(np.sqrt((a + c) / 2 + np.hypot((a - c) / 2, b)) / away)


@kernel
def _one_blob(places: Floats, both: Floats, main: Floats, other: Floats, centres: Floats) -> bool:
    """Whether a line's two sides are only the halves of something small that lies on its axis."""
    middle, together = _moments(places, both)
    if _looseness(middle, together, centres) <= _LOOSEST:
        mean, own = _moments(places, main)
        return bool(np.linalg.norm(mean - _moments(places, other)[0]) ** 2 < 16 * (own[0] + own[2]))
    x, y = centres[:, 0].mean(), centres[:, 1].mean()
    azimuth, deviation, _ = _angles(places, main, x, y, 0.0)
    apart = np.arccos(np.cos(azimuth - _angles(places, other, x, y, 0.0)[0]))
    return bool(apart < min(4 * deviation, _ON_AXIS))


@kernel
def _side(weights: Floats, first: int) -> tuple[Floats, float]:
    """The weights with one side of a line alone, and that side's share."""
    own, share = np.zeros(weights.size), 1e-300
    for n in range(SAMPLES):
        share += weights[first:][n]
    for n in range(SAMPLES):
        own[first:][n] = weights[first:][n] / share
    return own, share


@kernel
def _summarize(
    measurements: Floats,
    places: Floats,
    weights: Floats,
    evidence: float,
    prior: Floats,
    centres: Floats,
    array_stds: Floats,
    mics_height: float,
    summary: Record,
) -> None:
    main, summary.mirror, summary.evidence = weights, np.nan, evidence
    if weights.size > SAMPLES:
        (main, ahead), (other, behind) = _side(weights, 0), _side(weights, SAMPLES)
        if behind > _FRONT_PREFERENCE * ahead:
            main, other, behind = other, main, ahead
        if behind > _UNRESOLVED:
            if _one_blob(places, weights, main, other, centres):
                main = weights
            else:
                summary.mirror = _angles(places, other, 0.0, 0.0, 0.0)[0]
    mean, (xx, xy, yy) = _moments(places, main)
    summary.azimuth, deviation, summary.elevation = _angles(places, main, 0.0, 0.0, mics_height)
    spreads_m = np.array([prior[6], prior[6], 0.3 * (prior[5] - prior[4]) + 0.01])
    of_rig, of_odometry, factor = systematic_covariances(measurements, mean, spreads_m, array_stds)
    x, y = mean[0], mean[1]
    across = y * y * of_rig[0, 0] - 2 * x * y * of_rig[0, 1] + x * x * of_rig[1, 1]
    summary.azimuth_std = min(np.sqrt(deviation**2 + across / (x * x + y * y + 1e-6) ** 2), np.pi)
    added = of_rig + of_odometry
    covariance = (
        factor * (xx + added[0, 0]),
        factor * (xy + added[0, 1]),
        factor * (yy + added[1, 1]),
    )
    for axis in range(3):
        summary.mean[axis], summary.covariance[axis] = mean[axis], covariance[axis]
    tight = _looseness(mean, covariance, centres) <= _loosest(measurements, mean, prior)
    summary.located = tight and np.isnan(summary.mirror)
