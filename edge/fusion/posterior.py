"""The position posterior, as a cloud of weighted places.

A line array measures a cone, ranges are often unknown and heights always are, so the posterior is
seldom Gaussian. The best DOA's own cone is sampled with a fixed quasi-random set, and the sample is
narrowed in rounds to where the other measurements agree. That is adaptive importance sampling (Oh
and Berger, 1992).
"""

from statistics import NormalDist

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M
from hearwhere.edge.fusion.measurements import (
    AXES,
    KIND,
    LINE,
    ORIGIN,
    PLACE,
    POINT,
    PRECISION,
    TDOA,
    TRAVEL,
    likelihoods,
    weighted_covariance,
)
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig

SAMPLES = 192  # for each side of a line
OUTSIDE = 0.03  # the weight of a place outside the area, where one is allowed
_ROUNDS, _ENOUGH, _FEWEST = 10, 30, 10  # the last two are effective sample sizes
_NEGLIGIBLE = 1e-280  # a total weight that is too near underflow to narrow a sample by
_WINDOW_SIGMAS = 4.5
_NEAREST_M = 0.2
_AREA_EDGE_M, _HEIGHT_EDGE_M = 0.05, 0.04

# Roberts' additive sequence, with each point's mirror image so that symmetric cases stay so.
_HALF = (0.5 + np.outer(1.2207440846 ** -np.arange(1.0, 4.0), np.arange(1, SAMPLES // 2 + 1))) % 1
_UNIFORM = np.ascontiguousarray(np.hstack([_HALF, 1 - _HALF]))
_NORMAL = np.vectorize(NormalDist().inv_cdf)(_UNIFORM)
_NORMAL_VOLUMES = np.exp(0.5 * (_NORMAL**2).sum(axis=0)) * (2 * np.pi) ** 1.5


def rig_prior(rig: Rig, outside: float = 0.0) -> Floats:
    """Low and high x, y and z; a talker's typical and greatest range; the weight `outside`."""
    anywhere = (-1e6, 1e6)
    box = np.array([rig.area_x or anywhere, rig.area_y or anywhere, rig.talker_heights])
    typical_m = max(1.8, 1.5 * float(np.ptp(rig.mics, axis=0).max()))
    farthest_m = 6.5 * typical_m
    if rig.area_x and rig.area_y:
        across_m = float(np.linalg.norm(np.abs(box - rig.mics[..., None]).max(axis=(0, 2)))) + 0.2
        typical_m = max(across_m, typical_m)
        farthest_m = max(across_m, 6.0 * (outside > 0))
    return np.append(box, [typical_m, farthest_m, outside])


@kernel
def anchor_of(measurements: Floats) -> int:
    """The measurement that confines the source most."""
    best, most = 0, -1.0
    for n in range(len(measurements)):
        kind, merit = measurements[n, KIND], measurements[n, PRECISION]
        if kind == LINE:
            merit *= (
                1.001 - measurements[n, AXES + 2] ** 2
            )  # an upright line says nothing of azimuth
        elif kind != TDOA:
            merit *= 1000
        if kind != TDOA and merit > most:
            best, most = n, merit
    return best


@kernel
def sample_posterior(measurements: Floats, prior: Floats) -> tuple[Floats, Floats, float]:
    """Places (3, sample), weights that sum to 1, and the evidence for the measurements.

    With a line as the anchor, the first `SAMPLES` lie in front of it and the rest behind.
    """
    anchor = measurements[anchor_of(measurements)]
    sides = 2 if anchor[KIND] == LINE else 1
    places, weights = np.empty((3, sides * SAMPLES)), np.zeros(sides * SAMPLES)
    cubes, volumes = [_UNIFORM.copy() for _ in range(sides)], np.ones((sides, SAMPLES))
    settled, totals = np.zeros(sides, np.bool_), np.zeros(sides)
    for turn in range(_ROUNDS):
        for side in range(sides):
            if settled[side]:
                continue
            own, densities = _place(anchor, 1.0 - 2 * side, prior, cubes[side])
            for measurement in measurements:
                densities *= likelihoods(measurement, own)
            found = densities * volumes[side]
            total, size = _tally(found)
            settled[side] = not total > _NEGLIGIBLE or size >= _ENOUGH
            if turn == 0 or total > 0:
                totals[side] = total
                first, end = side * SAMPLES, (side + 1) * SAMPLES
                weights[first:end] = found
                for axis in range(3):
                    places[axis][first:end] = own[axis]
            if not settled[side]:
                _narrow(cubes[side], densities if size < _FEWEST / 2 else found, volumes[side])
        # A side far behind is given up, but not before it has had its chances.
        hopeless = totals.sum() * (1e-9, 1e-6, 1e-4)[min(turn, 2)] ** (1 + len(measurements) / 20)
        for side in range(sides):
            settled[side] |= totals[side] < hopeless
        if settled[0] and settled[-1]:
            break
    if totals.sum() > 0:
        _clip(weights)  # so that a sample that never settled does not pass for certainty
    return places, weights, totals.sum() / SAMPLES


@kernel
def _clip(weights: Floats) -> None:
    """Normalize. Where only a few points count, the heaviest are made equal."""
    if _tally(weights)[1] < _FEWEST:
        heaviest = np.zeros(_FEWEST)
        for weight in weights:
            rank = _FEWEST - 1
            if weight > heaviest[rank]:
                while rank > 0 and heaviest[rank - 1] < weight:
                    heaviest[rank] = heaviest[rank - 1]
                    rank -= 1
                heaviest[rank] = weight
        ceiling = heaviest[-1] if heaviest[-1] > 0 else heaviest[0]
        for n in range(weights.size):
            weights[n] = min(weights[n], ceiling)
    scale = 1 / _tally(weights)[0]
    for n in range(weights.size):
        weights[n] *= scale


@kernel
def _tally(weights: Floats) -> tuple[float, float]:
    """The sum, and the effective sample size."""
    total = squares = 0.0
    for n in range(weights.size):
        total += weights[n]
    total *= total > 1e-290  # below that, its reciprocal would overflow
    for n in range(weights.size):
        squares += (weights[n] / total) ** 2
    return total, 1 / squares


@kernel
def _narrow(cube: Floats, weights: Floats, volumes: Floats) -> None:
    """Make `cube` a Gaussian sample about its weighted self, with the volume of each point."""
    _clip(weights)
    mean, covariance = np.empty(3), np.empty((3, 3))
    for row in range(3):
        mean[row] = cube[row] @ weights
        for column in range(row + 1):
            spread = 1.7 * weighted_covariance(cube[row], cube[column], weights)
            covariance[row, column] = covariance[column, row] = spread + 1e-9 * (row == column)
    lower = np.linalg.cholesky(covariance)
    for row in range(3):
        centre, a, b, c = mean[row], lower[row, 0], lower[row, 1], lower[row, 2]
        for n in range(SAMPLES):
            cube[row, n] = centre + a * _NORMAL[0, n] + b * _NORMAL[1, n] + c * _NORMAL[2, n]
    volume = lower[0, 0] * lower[1, 1] * lower[2, 2]
    for n in range(SAMPLES):
        volumes[n] = _NORMAL_VOLUMES[n] * volume


@kernel
def _place(anchor: Floats, side: float, prior: Floats, cube: Floats) -> tuple[Floats, Floats]:
    """Map points of the unit cube to places that `anchor` allows, each with its prior weight."""
    reach, ranges = _WINDOW_SIGMAS / anchor[PRECISION], np.ones(SAMPLES)
    offsets, weights = np.empty((3, SAMPLES)), np.ones(SAMPLES)
    if anchor[KIND] == PLACE:
        for n in range(SAMPLES):
            for axis in range(2):
                offset = anchor[POINT + axis] + reach * (2 * cube[axis, n] - 1)
                offsets[axis, n] = PLACE_SCALE_M * offset
            offsets[2, n] = prior[4] + cube[2, n] * (prior[5] - prior[4]) - anchor[ORIGIN + 2]
    else:
        # A rig that has moved may have left the source far behind.
        log_span = np.log((prior[7] + np.hypot(anchor[TRAVEL], anchor[TRAVEL + 1])) / _NEAREST_M)
        for n in range(SAMPLES):
            ranges[n] = _NEAREST_M * np.exp(cube[2, n] * log_span)
        if anchor[KIND] == LINE:
            directions = _on_cone(anchor, side, reach, prior, cube, ranges, weights)
        else:
            directions = _on_rays(anchor, prior, cube, ranges, weights)
        for axis in range(3):
            a, b, c = anchor[AXES + axis], anchor[AXES + 3 + axis], anchor[AXES + 6 + axis]
            for n in range(SAMPLES):
                along = a * directions[0, n] + b * directions[1, n] + c * directions[2, n]
                offsets[axis, n] = ranges[n] * along
    typical = prior[6]
    for n in range(SAMPLES):
        weights[n] *= ranges[n] / (1 + (ranges[n] / typical) ** 2) ** 2
    for axis in range(3):
        low, high, origin = prior[2 * axis], prior[2 * axis + 1], anchor[ORIGIN + axis]
        # A measured elevation may overrule the assumed height.
        edge, outside = (_AREA_EDGE_M, prior[8]) if axis < 2 else (_HEIGHT_EDGE_M, 1e-7)
        for n in range(SAMPLES):
            offsets[axis, n] = place = offsets[axis, n] + origin
            beyond = max(low - place, place - high, 0.0) / edge
            inside = 1 / (1 + beyond * beyond / 8) ** 4 + outside
            weights[n] *= inside * ((cube[axis, n] >= 0) & (cube[axis, n] <= 1))
    return offsets, weights


@kernel
def _on_cone(
    anchor: Floats,
    side: float,
    reach: float,
    prior: Floats,
    cube: Floats,
    ranges: Floats,
    weights: Floats,
) -> Floats:
    """Directions along the anchor's axes. The cube's are the cone's angle, height and range."""
    cosine = min(max(anchor[POINT], -1.0), 1.0)
    # Measured from the nearer end of the line, as sin(angle / 2), which is regular at end-fire.
    end = 1.0 if cosine >= 0 else -1.0
    first = np.sqrt(max(1 - abs(cosine) - reach, 0.0) / 2)
    span = np.sqrt(min(1 - abs(cosine) + reach, 2.0) / 2) - first
    lowest, heights = prior[4] - anchor[ORIGIN + 2], prior[5] - prior[4]
    tilt, upright = anchor[AXES + 2], anchor[AXES + 8] + 1e-12
    directions = np.empty((3, SAMPLES))
    for n in range(SAMPLES):
        half = first + span * cube[0, n]
        u = end * (1 - 2 * half * half)
        w = ((lowest + cube[1, n] * heights) / ranges[n] - u * tilt) / upright
        lateral_squared = 1 - u * u - w * w
        v = np.sqrt(max(lateral_squared, 0.0))
        weights[n] = span * abs(half) / max(v, 0.12 * abs(w), 1e-3) * (lateral_squared >= 0)
        directions[0, n], directions[1, n], directions[2, n] = u, side * v, w
    return directions


@kernel
def _on_rays(
    anchor: Floats, prior: Floats, cube: Floats, ranges: Floats, weights: Floats
) -> Floats:
    """Likewise. The cube's axes are the angles about and above the array's plane, and the range."""
    x, y, z = anchor[POINT], anchor[POINT + 1], anchor[POINT + 2]
    radius, reach = np.hypot(x, y), _WINDOW_SIGMAS / anchor[PRECISION + 1]
    half_turn = np.arcsin(reach / radius) if reach < radius else np.pi
    if anchor[PRECISION + 2] == 0:
        low = np.arccos(min(radius + reach, 1.0))
        high = np.arccos(max(min(radius, 1.0) - reach, 0.0))
    else:
        reach = _WINDOW_SIGMAS / anchor[PRECISION + 2]
        low = max(np.arctan2(z, radius) - reach, -np.pi / 2)
        high = min(np.arctan2(z, radius) + reach, np.pi / 2)
    directions = np.empty((3, SAMPLES))
    centre, thickness = np.arctan2(y, x), prior[5] - prior[4] + 2 * _HEIGHT_EDGE_M
    for n in range(SAMPLES):
        turn, rise = centre + half_turn * (2 * cube[0, n] - 1), low + (high - low) * cube[1, n]
        cos, sin, level, up = np.cos(turn), np.sin(turn), np.cos(rise), np.sin(rise)
        directions[0, n], directions[1, n], directions[2, n] = level * cos, level * sin, up
        weights[n] = abs(level) * half_turn * (high - low) * ranges[n] / thickness
    return directions
