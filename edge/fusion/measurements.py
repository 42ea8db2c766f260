"""DOAs and TDOAs as rows of one table, so that a kernel can weigh a position against all of them.

A measurement holds a kind, the array that it is from, an origin, three axes, the measured point
along them, and the precision along each. A TDOA has the second array's origin in place of the
first axis, and the difference in path length as its point. On a moving rig, it also holds how far
the rig had gone since the source was first heard, and how far its heading may have drifted.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M, Grid, Kind
from hearwhere.edge.jit import kernel

KIND, ARRAY, ORIGIN, AXES, TRAVEL, POINT, PRECISION, HEADING_DRIFT, COLUMNS = (
    0,
    1,
    2,
    5,
    14,
    17,
    20,
    23,
    24,
)
TDOA = -1
PLACE, LINE, FLAT = Kind.PLACE.value, Kind.LINE.value, Kind.FLAT.value

DEGREES_OF_FREEDOM = 5  # errors have the tails of Student's t, so one wrong measurement cannot veto
_LEVEL, _CLEARLY_BEHIND_M = 0.9, 0.05


def sensor_model(grid: Grid, array: int = 0, heights: tuple[float, float] | None = None) -> Floats:
    """A measurement on `grid` at a point of zeros, with a deviation of 1.

    A flat board cannot tell its two sides apart. It takes its front, unless it lies level and
    nearly all the `heights` of mouths are behind it.
    """
    model, axes = np.zeros(COLUMNS), grid.axes.copy()
    if heights is not None and grid.kind == Kind.FLAT and abs(axes[2, 2]) > _LEVEL:
        behind, ahead = np.sort(np.sign(axes[2, 2]) * (np.array(heights) - grid.origin[2]))
        if behind < -_CLEARLY_BEHIND_M and ahead < -behind / 4:
            axes[2] *= -1
    model[KIND], model[ARRAY], model[ORIGIN:AXES] = grid.kind, array, grid.origin
    model[AXES:TRAVEL], model[PRECISION:HEADING_DRIFT] = axes.ravel(), grid.acuity
    return model


@kernel
def measurement_at(model: Floats, point: Floats, sigma: float) -> Floats:
    """`model` with a measurement filled in."""
    measurement = model.copy()
    for axis in range(3):
        measurement[POINT + axis] = point[axis]
        measurement[PRECISION + axis] /= sigma
    return measurement


@kernel
def tdoa_measurement(first: Floats, second: Floats, further_m: float, sigma_m: float) -> Floats:
    """The source is `further_m` further from the point `first` than from `second`."""
    measurement = np.zeros(COLUMNS)
    measurement[KIND], measurement[POINT], measurement[PRECISION] = TDOA, further_m, 1 / sigma_m
    for axis in range(3):
        measurement[ORIGIN + axis], measurement[AXES + axis] = first[axis], second[axis]
    return measurement


@kernel
def over_random(sigma: float, is_line: bool) -> float:
    """The top of a measurement's density, over that of a point drawn from a line or a disc."""
    return 0.76 / sigma if is_line else 0.5 / sigma**2


@kernel
def predicted(measurement: Floats, places: Floats) -> Floats:
    """The measurement function: the point (3, place) for a source at each of places (3, place)."""
    points = np.zeros((3, places.shape[1]))
    x, y, z = places[0], places[1], places[2]
    ox, oy, oz = measurement[ORIGIN], measurement[ORIGIN + 1], measurement[ORIGIN + 2]
    for axis in range(3):
        if measurement[PRECISION + axis] == 0:
            continue
        a, b, c = (
            measurement[AXES + 3 * axis],
            measurement[AXES + 3 * axis + 1],
            measurement[AXES + 3 * axis + 2],
        )
        out, kind = points[axis], measurement[KIND]
        if kind == TDOA:
            for n in range(out.size):
                first = np.sqrt((x[n] - ox) ** 2 + (y[n] - oy) ** 2 + (z[n] - oz) ** 2)
                out[n] = first - np.sqrt((x[n] - a) ** 2 + (y[n] - b) ** 2 + (z[n] - c) ** 2)
        else:
            for n in range(out.size):
                dx, dy, dz = x[n] - ox, y[n] - oy, z[n] - oz
                distance = np.sqrt(dx * dx + dy * dy + dz * dz + 1e-12)
                out[n] = (a * dx + b * dy + c * dz) / (PLACE_SCALE_M if kind == PLACE else distance)
    return points


@kernel
def likelihoods(measurement: Floats, places: Floats) -> Floats:
    """How well each place fits `measurement`: 1 for a perfect fit."""
    points = predicted(measurement, places)
    fits, second, third = points[0], points[1], points[2]
    a, b, c = measurement[POINT], measurement[POINT + 1], measurement[POINT + 2]
    p, q, r = measurement[PRECISION], measurement[PRECISION + 1], measurement[PRECISION + 2]
    for n in range(fits.size):
        squared = ((fits[n] - a) * p) ** 2 + ((second[n] - b) * q) ** 2 + ((third[n] - c) * r) ** 2
        fits[n] = 1 / (1 + squared / DEGREES_OF_FREEDOM) ** 3
    return np.asarray(fits)


@kernel
def weighted_covariance(first: Floats, second: Floats, weights: Floats) -> float:
    """The covariance of two quantities, under weights that sum to 1."""
    mean, other_mean, total = first @ weights, second @ weights, 0.0
    for n in range(weights.size):
        total += (first[n] - mean) * (second[n] - other_mean) * weights[n]
    return total


@kernel
def moments(points: Floats, weights: Floats) -> tuple[Floats, float]:
    """The mean of weighted points (3, point), and their variance summed over the axes."""
    mean, variance = np.zeros(3), 0.0
    for axis in range(3):
        mean[axis] = points[axis] @ weights
        variance += weighted_covariance(points[axis], points[axis], weights)
    return mean, variance
