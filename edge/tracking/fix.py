"""What can honestly be said of a source from its looks: azimuth always, position sometimes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.looks import DELAY, KIND, LINE, ORIGIN, PLACE, likelihoods
from hearwhere.edge.tracking.posterior import SAMPLES, rig_prior, sample_posterior

_UNRESOLVED = 0.03  # a side with this much of the weight is still possible
_FRONT_PREFERENCE = 2.0
_ON_AXIS = math.radians(6)
_LOOSEST = 0.3  # deviation of a position over its distance
_LOOSEST_FROM_HEIGHT = 0.15  # stricter where range rests on the assumed height alone
_OUTSIDE = 0.03  # the weight of a place outside the area, where one is allowed
_POOR_FIT = 0.05
_KURTOSIS = 2.0
_HUMILITY = 0.6  # rival fixes' odds rest on models of echoes that are only roughly right


@dataclass(frozen=True, slots=True, eq=False)
class Fix:
    """In the rig's frame, as it stood when the fix was made."""

    azimuth: float
    azimuth_std: float
    mirror: float | None
    elevation: float
    mean: Floats  # (3,) of the likelier side, even where too uncertain to report
    covariance: Floats | None  # (2, 2); None where there is no position to report
    evidence: float
    places: Floats  # (3, sample)
    weights: Floats


class Fixer:
    """Makes fixes for one rig."""

    def __init__(self, rig: Rig) -> None:
        self._prior = rig_prior(rig)
        self._has_area = bool(rig.area_x or rig.area_y)
        # Peaks are grouped wherever they meet, so that someone outside is known to be so.
        self.open_prior = rig_prior(rig, outside=_OUTSIDE)
        self._centres = np.array([array.centre for array in rig.arrays])

    def __call__(self, looks: Floats) -> Fix | None:
        """None if the looks put the source outside the rig's area."""
        places, weights, evidence = sample_posterior(looks, self._prior)
        if not evidence > 0:
            return None
        strained = self._has_area and _strained(looks, places, weights, self._prior)
        if strained and evidence < _OUTSIDE * sample_posterior(looks, self.open_prior)[2]:
            return None
        mean, covariance, angles, looseness = _summarize(places, weights, self._centres)
        azimuth, azimuth_std, mirror, elevation = angles
        located = math.isnan(mirror) and looseness <= _loosest(looks, self._prior)
        return Fix(
            azimuth,
            azimuth_std,
            None if math.isnan(mirror) else mirror,
            elevation,
            mean,
            covariance if located else None,
            evidence,
            places,
            weights,
        )


def likeliest(rivals: list[tuple[float, Fix]]) -> Fix:
    """The fix with the best log odds, made as uncertain as the others' chances require."""
    top, best = max(rivals, key=lambda rival: rival[0])
    total, variance, covariance = 0.0, 0.0, np.zeros((2, 2))
    for odds, fix in rivals:
        chance = math.exp(_HUMILITY * (odds - top))
        sides = (fix.azimuth,) if fix.mirror is None else (fix.azimuth, fix.mirror)
        turn = min(abs(math.remainder(side - best.azimuth, math.tau)) for side in sides)
        variance += chance * (fix.azimuth_std**2 + turn**2)
        if best.covariance is not None:
            offset = (fix.mean - best.mean)[:2]
            own = best.covariance if fix.covariance is None else fix.covariance
            covariance += chance * (own + offset[:, None] * offset)
        total += chance
    widened = None if best.covariance is None else covariance / total
    return replace(best, azimuth_std=math.sqrt(variance / total), covariance=widened)


@kernel
def _strained(looks: Floats, places: Floats, weights: Floats, prior: Floats) -> bool:
    """Whether keeping to the area has cost a look its fit, or has failed."""
    for axis in range(2):
        if not prior[2 * axis] <= np.sum(places[axis] * weights) <= prior[2 * axis + 1]:
            return True
    for look in looks:
        if look[KIND] != DELAY and np.sum(likelihoods(look, places) * weights) < _POOR_FIT:
            return True
    return False


@kernel
def _loosest(looks: Floats, prior: Floats) -> float:
    """How loose a position may be; 0 if nothing measures range, whatever the area suggests."""
    from_height = False
    for look in looks:
        baseline = np.sum((look[ORIGIN : ORIGIN + 3] - looks[0, ORIGIN : ORIGIN + 3]) ** 2)
        if look[KIND] in (PLACE, DELAY) or baseline > 0.1**2:
            return _LOOSEST
        clearance = max(prior[4] - look[ORIGIN + 2], look[ORIGIN + 2] - prior[5])
        from_height |= look[KIND] != LINE and clearance > 0.3
    return _LOOSEST_FROM_HEIGHT * from_height


@kernel
def _moments(places: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean, covariance, total = np.zeros(3), np.zeros((2, 2)), weights.sum() + 1e-300
    for row in range(3):
        mean[row] = np.sum(places[row] * weights) / total
    for row in range(2):
        for column in range(2):
            products = (places[row] - mean[row]) * (places[column] - mean[column])
            covariance[row, column] = np.sum(products * weights) / total
    return mean, covariance


@kernel
def _angles(places: Floats, weights: Floats) -> tuple[float, float, float]:
    """Mean azimuth from the origin, its deviation, and mean elevation."""
    x = y = level = up = 0.0
    for n in range(weights.size):
        across = np.sqrt(places[0, n] ** 2 + places[1, n] ** 2) + 1e-12
        share, distance = weights[n] / across, np.sqrt(across**2 + places[2, n] ** 2)
        x, y = x + share * places[0, n], y + share * places[1, n]
        level, up = (
            level + weights[n] * across / distance,
            up + weights[n] * places[2, n] / distance,
        )
    total, length = weights.sum() + 1e-300, np.hypot(x, y) + 1e-300
    second = fourth = 0.0
    for n in range(weights.size):
        across = np.sqrt(places[0, n] ** 2 + places[1, n] ** 2) + 1e-12
        chord_squared = 2 - 2 * (x * places[0, n] + y * places[1, n]) / (length * across)
        second += weights[n] * chord_squared / total
        fourth += weights[n] * chord_squared**2 / total
    # An unknown range makes a long tail, which two plain deviations would not cover.
    chord = np.sqrt(max(second, np.sqrt(fourth / _KURTOSIS), 1e-9))
    return np.arctan2(y, x), 2 * np.arcsin(min(chord / 2, 1.0)), np.arctan2(up, level)


@kernel
def _looseness(mean: Floats, covariance: Floats, centres: Floats) -> float:
    """The ellipse's major deviation over the mean distance from the arrays."""
    a, b, c = covariance[0, 0], covariance[0, 1], covariance[1, 1]
    distance = np.mean(np.sqrt(np.sum((centres - mean) ** 2, axis=1)))
    return float(np.sqrt((a + c) / 2 + np.hypot((a - c) / 2, b)) / distance)


@kernel
def _one_blob(places: Floats, main: Floats, other: Floats, centres: Floats) -> bool:
    """Whether a line's two sides are only the halves of something small that lies on its axis."""
    (mean, own), (other_mean, _) = _moments(places, main), _moments(places, other)
    both, together = _moments(places, main + other)
    if _looseness(both, together, centres) <= _LOOSEST:
        return bool(np.sum((mean - other_mean) ** 2) < 16 * (own[0, 0] + own[1, 1]))
    offsets = places - (centres.sum(axis=0) / len(centres)).reshape(3, 1)
    azimuth, deviation, _ = _angles(offsets, main)
    apart = np.arccos(np.cos(azimuth - _angles(offsets, other)[0]))
    return bool(apart < min(4 * deviation, _ON_AXIS))


@kernel
def _summarize(
    places: Floats, weights: Floats, centres: Floats
) -> tuple[Floats, Floats, tuple[float, float, float, float], float]:
    """Mean, covariance, (azimuth, its deviation, mirror or NaN, elevation), and looseness."""
    main, mirror = weights.copy(), np.nan
    if weights.size > SAMPLES:
        other, behind = weights.copy(), weights[SAMPLES:].sum()
        main[SAMPLES:] = other[:SAMPLES] = 0
        if behind > _FRONT_PREFERENCE * (1 - behind):
            main, other = other, main
        if other.sum() > _UNRESOLVED:
            if _one_blob(places, main, other, centres):
                main = weights
            else:
                mirror = _angles(places, other)[0]
    mean, covariance = _moments(places, main)
    azimuth, deviation, elevation = _angles(places, main)
    return (
        mean,
        covariance,
        (azimuth, deviation, mirror, elevation),
        _looseness(mean, covariance, centres),
    )
