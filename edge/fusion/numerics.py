"""Small pieces for kernels, where the usual ones do not vectorize or take seconds to compile."""

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.jit import kernel


@kernel
def quick_exp(x: float) -> float:
    """Within 1e-5 of exp, relatively, for |x| under 10."""
    x /= 64
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
    for _ in range(6):
        value *= value
    return value


@kernel
def quick_cos_sin(angle: float) -> tuple[float, float]:
    """Within 1e-5 for an angle under 8 radians."""
    x = angle / 16
    cos = 1 - x * x * (1 / 2 - x * x * (1 / 24 - x * x / 720))
    sin = x * (1 - x * x * (1 / 6 - x * x * (1 / 120 - x * x / 5040)))
    for _ in range(4):
        cos, sin = cos * cos - sin * sin, 2 * cos * sin
    return cos, sin


@kernel
def ranking(values: Floats) -> Ints:
    """The indices of a few values, greatest first, and equal ones in their own order."""
    order = np.empty(values.size, np.int64)
    for index in range(values.size):
        place = index
        while place > 0 and values[order[place - 1]] < values[index]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = index
    return order


@kernel
def copy_into(target: Floats, source: Floats) -> None:
    """target[: source.size] = source."""
    for n in range(source.size):
        target[n] = source[n]


@kernel
def weighted_sum(values: Floats, weights: Floats) -> float:
    """A dot product that needs no BLAS."""
    total = 0.0
    for n in range(weights.size):
        total += values[n] * weights[n]
    return total


@kernel
def covariation(first: Floats, second: Floats, weights: Floats) -> float:
    """The covariance of two quantities, under weights that sum to 1."""
    mean, other_mean, total = weighted_sum(first, weights), weighted_sum(second, weights), 0.0
    for n in range(weights.size):
        total += (first[n] - mean) * (second[n] - other_mean) * weights[n]
    return total


@kernel
def distance(first: Floats, second: Floats) -> float:
    """Between the points that are the first three values of each."""
    x, y, z = first[0] - second[0], first[1] - second[1], first[2] - second[2]
    return float(np.sqrt(x * x + y * y + z * z))
