"""Measurements as rows of one table, so that a kernel can weigh a position against all of them.

A look holds a kind, an origin, three axes, a measured point along them, and the precision along
each. A delay between two arrays has the second array's origin in place of the first axis, and
their difference in path length as its point.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M, Grid, Kind
from hearwhere.edge.jit import kernel

KIND, ORIGIN, AXES, POINT, PRECISION, COLUMNS = 0, 1, 4, 13, 16, 19
DELAY = -1
PLACE, LINE = Kind.PLACE.value, Kind.LINE.value

DEGREES_OF_FREEDOM = 5  # errors have the tails of Student's t, so one wrong look cannot veto


def blank_look(grid: Grid) -> Floats:
    """A look from `grid` at a point of zeros, with a deviation of 1."""
    return np.concatenate([[grid.kind], grid.origin, grid.axes.ravel(), np.zeros(3), grid.acuity])


@kernel
def look_at(blank: Floats, point: Floats, sigma: float) -> Floats:
    """`blank` with a measurement filled in."""
    look = blank.copy()
    for axis in range(3):
        look[POINT + axis] = point[axis]
        look[PRECISION + axis] /= sigma
    return look


def delay_look(first: Floats, second: Floats, further_m: float, sigma_m: float) -> Floats:
    """The source is `further_m` further from the point `first` than from `second`."""
    look = np.zeros(COLUMNS)
    look[KIND], look[POINT], look[PRECISION] = DELAY, further_m, 1 / sigma_m
    look[ORIGIN : ORIGIN + 3], look[AXES : AXES + 3] = first, second
    return look


def moved(looks: Floats, turn: Floats, shift: Floats) -> Floats:
    """Directional looks in another frame, in which a position p is `turn @ p + shift`."""
    result = looks.copy()
    vectors = looks[:, ORIGIN:POINT].reshape(-1, 4, 3) @ turn.T
    vectors[:, 0] += shift
    result[:, ORIGIN:POINT] = vectors.reshape(-1, 12)
    return result


@kernel
def expected(look: Floats, places: Floats) -> Floats:
    """(3, place): the point that `look` would measure for a source at each of places (3, place)."""
    count = places.shape[1]
    points, scales = np.zeros((3, count)), np.full(count, 1 / PLACE_SCALE_M)
    x, y, z = places[0], places[1], places[2]
    ox, oy, oz = look[ORIGIN], look[ORIGIN + 1], look[ORIGIN + 2]
    if look[KIND] != PLACE:
        for n in range(count):
            scales[n] = 1 / np.sqrt((x[n] - ox) ** 2 + (y[n] - oy) ** 2 + (z[n] - oz) ** 2 + 1e-12)
    for axis in range(3):
        a, b, c = look[AXES + 3 * axis], look[AXES + 3 * axis + 1], look[AXES + 3 * axis + 2]
        if look[PRECISION + axis] == 0:
            continue
        if look[KIND] == DELAY:
            for n in range(count):
                second = np.sqrt((x[n] - a) ** 2 + (y[n] - b) ** 2 + (z[n] - c) ** 2)
                points[0, n] = 1 / scales[n] - second
        else:
            for n in range(count):
                along = a * (x[n] - ox) + b * (y[n] - oy) + c * (z[n] - oz)
                points[axis, n] = along * scales[n]
    return points


@kernel
def likelihoods(look: Floats, places: Floats) -> Floats:
    """How well each place fits `look`: 1 for a perfect fit."""
    points, fits = expected(look, places), np.zeros(places.shape[1])
    for axis in range(3):
        measured, precision = look[POINT + axis], look[PRECISION + axis]
        for n in range(fits.size):
            fits[n] += ((points[axis, n] - measured) * precision) ** 2
    for n in range(fits.size):
        fits[n] = 1 / (1 + fits[n] / DEGREES_OF_FREEDOM) ** 3
    return fits


@kernel
def expectation(look: Floats, places: Floats, weights: Floats) -> tuple[Floats, float]:
    """The mean of `expected` over weighted places, and its variance summed over the axes."""
    points, mean, variance = expected(look, places), np.zeros(3), 0.0
    for axis in range(3):
        mean[axis] = np.sum(points[axis] * weights)
        variance += np.sum((points[axis] - mean[axis]) ** 2 * weights)
    return mean, variance
