"""Where a source can be, given looks at it: a cloud of weighted places.

A line array measures a cone, ranges are often unknown and heights always are, so the answer is
seldom Gaussian. The best look's own cone is sampled with a fixed quasi-random set, and the sample
is narrowed in rounds to where the other looks agree (adaptive importance sampling).
"""

from statistics import NormalDist

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.looks import (
    AXES,
    DELAY,
    KIND,
    LINE,
    ORIGIN,
    PLACE,
    POINT,
    PRECISION,
    likelihoods,
)

SAMPLES = 192  # for each side of a line
_ROUNDS, _ENOUGH, _FEWEST = 10, 30, 10  # the last two are effective sample sizes
_WINDOW_SIGMAS = 4.5
_NEAREST_M = 0.2
_AREA_EDGE_M, _HEIGHT_EDGE_M = 0.05, 0.04

# Roberts' additive sequence, with each point's mirror image so that symmetric cases stay so.
_HALF = (0.5 + np.outer(1.2207440846 ** -np.arange(1.0, 4.0), np.arange(1, SAMPLES // 2 + 1))) % 1
_UNIFORM = np.hstack([_HALF, 1 - _HALF])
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
def anchor_of(looks: Floats) -> int:
    """The look that confines the source most."""
    best, most = 0, -1.0
    for n in range(len(looks)):
        kind, merit = looks[n, KIND], looks[n, PRECISION]
        if kind == LINE:
            merit *= 1.001 - looks[n, AXES + 2] ** 2  # an upright line says nothing of azimuth
        elif kind != DELAY:
            merit *= 1000
        if kind != DELAY and merit > most:
            best, most = n, merit
    return best


@kernel
def sample_posterior(looks: Floats, prior: Floats) -> tuple[Floats, Floats, float]:
    """Places (3, sample), weights that sum to 1, and the evidence for the looks.

    With a line as the anchor, the first `SAMPLES` lie in front of it and the rest behind.
    """
    anchor = looks[anchor_of(looks)]
    sides = 2 if anchor[KIND] == LINE else 1
    places, weights = np.empty((3, sides * SAMPLES)), np.zeros(sides * SAMPLES)
    cubes, volumes = np.empty((sides, 3, SAMPLES)), np.ones((sides, SAMPLES))
    cubes[:] = _UNIFORM
    settled = np.zeros(sides, np.bool_)
    for turn in range(_ROUNDS):
        for side in range(sides):
            if settled[side]:
                continue
            own, densities = _place(anchor, 1.0 - 2 * side, prior, cubes[side])
            for look in looks:
                densities *= likelihoods(look, own)
            found = densities * volumes[side]
            settled[side] = not found.sum() > 0 or _effective_size(found) >= _ENOUGH
            if turn == 0 or found.sum() > 0:
                places[:, side * SAMPLES : (side + 1) * SAMPLES] = own
                weights[side * SAMPLES : (side + 1) * SAMPLES] = found
            if not settled[side]:
                searching = _effective_size(found) < _FEWEST / 2
                cubes[side], volumes[side] = _narrow(cubes[side], densities if searching else found)
        # A side far behind is given up, but not before it has had its chances.
        hopeless = weights.sum() * (1e-9, 1e-6, 1e-4)[min(turn, 2)] ** (1 + len(looks) / 20)
        for side in range(sides):
            settled[side] |= weights[side * SAMPLES : (side + 1) * SAMPLES].sum() < hopeless
        if settled.all():
            break
    total = weights.sum()
    # Clipped, so that a sample that never settled does not pass for certainty.
    return places, _clipped(weights) if total > 0 else weights, total / SAMPLES


@kernel
def _clipped(weights: Floats) -> Floats:
    """Normalized. Where only a few points count, the heaviest are made equal."""
    if _effective_size(weights) < _FEWEST:
        ceiling = np.partition(weights, weights.size - _FEWEST)[-_FEWEST]
        weights = np.minimum(weights, ceiling if ceiling > 0 else weights.max())
    return np.asarray(weights / weights.sum())


@kernel
def _effective_size(weights: Floats) -> float:
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / np.sum(scaled * scaled))


@kernel
def _narrow(cube: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A Gaussian sample about the weighted one, and the volume that each point stands for."""
    weights = _clipped(weights)
    mean, lower = np.zeros(3), np.zeros((3, 3))
    for row in range(3):
        mean[row] = np.sum(cube[row] * weights)
        for column in range(row + 1):
            spread = np.sum((cube[row] - mean[row]) * (cube[column] - mean[column]) * weights)
            spread = 1.7 * spread - np.sum(lower[row, :column] * lower[column, :column])
            if row == column:
                lower[row, row] = np.sqrt(max(spread, 1e-9))
            else:
                lower[row, column] = spread / lower[column, column]
    narrowed = np.empty_like(cube)
    for row in range(3):
        narrowed[row] = mean[row]
        for column in range(row + 1):
            narrowed[row] += lower[row, column] * _NORMAL[column]
    return narrowed, _NORMAL_VOLUMES * (lower[0, 0] * lower[1, 1] * lower[2, 2])


@kernel
def _place(anchor: Floats, side: float, prior: Floats, cube: Floats) -> tuple[Floats, Floats]:
    """Map points of the unit cube to places that `anchor` allows, each with its prior weight."""
    reach = _WINDOW_SIGMAS / anchor[PRECISION]
    ranges = _NEAREST_M * np.exp(cube[2] * np.log(prior[7] / _NEAREST_M))
    if anchor[KIND] == LINE:
        offsets, weights = _on_cone(anchor, side, reach, prior, cube, ranges)
    elif anchor[KIND] == PLACE:
        offsets, weights = np.empty((3, SAMPLES)), np.ones(SAMPLES)
        for axis in range(2):
            offsets[axis] = PLACE_SCALE_M * (anchor[POINT + axis] + reach * (2 * cube[axis] - 1))
        offsets[2] = prior[4] + cube[2] * (prior[5] - prior[4]) - anchor[ORIGIN + 2]
        ranges[:] = 1
    else:
        offsets, weights = _on_rays(anchor, prior, cube, ranges)
    for n in range(SAMPLES):
        weights[n] *= ranges[n] / (1 + (ranges[n] / prior[6]) ** 2) ** 2
    for axis in range(3):
        low, high = prior[2 * axis], prior[2 * axis + 1]
        edge = _AREA_EDGE_M if axis < 2 else _HEIGHT_EDGE_M
        for n in range(SAMPLES):
            offsets[axis, n] += anchor[ORIGIN + axis]
            beyond = max(low - offsets[axis, n], offsets[axis, n] - high, 0.0) / edge
            # A measured elevation may overrule the assumed height.
            inside = 1 / (1 + beyond * beyond / 8) ** 4 + (1e-7 if axis == 2 else prior[8])
            weights[n] *= inside * (0 <= cube[axis, n] <= 1)
    return offsets, weights


@kernel
def _on_cone(
    anchor: Floats, side: float, reach: float, prior: Floats, cube: Floats, ranges: Floats
) -> tuple[Floats, Floats]:
    """The cube's axes are the cone's angle, the height and the range."""
    along, front, third = (
        anchor[AXES : AXES + 3],
        anchor[AXES + 3 : AXES + 6],
        anchor[AXES + 6 : POINT],
    )
    cosine = min(max(anchor[POINT], -1.0), 1.0)
    # Measured from the nearer end of the line, as sin(angle / 2), which is regular at end-fire.
    end = 1.0 if cosine >= 0 else -1.0
    first = np.sqrt(max(1 - abs(cosine) - reach, 0.0) / 2)
    span = np.sqrt(min(1 - abs(cosine) + reach, 2.0) / 2) - first
    offsets, weights = np.empty((3, SAMPLES)), np.empty(SAMPLES)
    for n in range(SAMPLES):
        half = first + span * cube[0, n]
        u = end * (1 - 2 * half * half)
        rise = (prior[4] + cube[1, n] * (prior[5] - prior[4]) - anchor[ORIGIN + 2]) / ranges[n]
        w = (rise - u * along[2]) / (third[2] + 1e-12)
        lateral_squared = 1 - u * u - w * w
        v = np.sqrt(max(lateral_squared, 0.0))
        weights[n] = span * abs(half) / max(v, 0.12 * abs(w), 1e-3) * (lateral_squared >= 0)
        for axis in range(3):
            offsets[axis, n] = ranges[n] * (
                u * along[axis] + side * v * front[axis] + w * third[axis]
            )
    return offsets, weights


@kernel
def _on_rays(anchor: Floats, prior: Floats, cube: Floats, ranges: Floats) -> tuple[Floats, Floats]:
    """The cube's axes are the angles about and above the array's plane, and the range."""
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
    offsets, weights = np.empty((3, SAMPLES)), np.empty(SAMPLES)
    centre, thickness = np.arctan2(y, x), prior[5] - prior[4] + 2 * _HEIGHT_EDGE_M
    for n in range(SAMPLES):
        about, above = centre + half_turn * (2 * cube[0, n] - 1), low + (high - low) * cube[1, n]
        level = np.cos(above)
        a, b, c = level * np.cos(about), level * np.sin(about), np.sin(above)
        for axis in range(3):
            direction = (
                a * anchor[AXES + axis] + b * anchor[AXES + 3 + axis] + c * anchor[AXES + 6 + axis]
            )
            offsets[axis, n] = ranges[n] * direction
        weights[n] = abs(level) * half_turn * (high - low) * ranges[n] / thickness
    return offsets, weights
