"""Following one subarray's view of one source: a Kalman filter on its point and that point's rate.

Two filters run side by side, one for a source that stands and one for a source that walks, and mix
by how well each has predicted (interacting multiple models). Standing talkers are averaged over
seconds, and walkers are followed without lag.
"""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats
from hearwhere.edge.fusion.measurements import over_random
from hearwhere.edge.fusion.numerics import distance
from hearwhere.edge.jit import kernel

# A state is (model, column).
POINT, RATE, P_POINT, P_BOTH, P_RATE, SHARE, TYPICAL, WEIGHT, COLUMNS = 0, 3, 6, 7, 8, 9, 10, 11, 12
_STANDING, _WALKING = 0, 1

_SWAY = 0.006**2  # variance a second of a standing source's point
_SWERVE = 0.12**2  # variance a second of a walker's rate
_WALKING_RATE = 0.22  # deviation of the rate at which someone sets off
_RATE_KEPT = np.exp(-STEP_S / 4.0)
_SETS_OFF, _STOPS = 0.004, 0.015  # chance in each step
_LASTING = 0.45  # share of a step's deviation that the room repeats, so that averaging leaves it
_DOUBT = 2.0  # scales the odds of an outlier


@kernel
def start(state: Floats, point: Floats, sigma: float) -> None:
    """Make `state` that after a first measurement."""
    state[:] = 0
    for model in state:
        for axis in range(3):
            model[POINT + axis] = point[axis]
        model[P_POINT], model[TYPICAL], model[WEIGHT] = sigma**2, sigma, sigma**-2
    state[_WALKING, P_RATE] = _WALKING_RATE**2
    state[_STANDING, SHARE], state[_WALKING, SHARE] = 0.7, 0.3


@kernel
def predict(state: Floats) -> None:
    """Move on by one step."""
    standing, walking = state[_STANDING], state[_WALKING]
    set_off, stopped = _SETS_OFF * standing[SHARE], _STOPS * walking[SHARE]
    standing[SHARE] += stopped - set_off
    walking[SHARE] += set_off - stopped
    stopped, set_off = stopped / standing[SHARE], set_off / walking[SHARE]
    apart = speed = both = 0.0
    for axis in range(3):
        gap, rate = walking[POINT + axis] - standing[POINT + axis], walking[RATE + axis]
        apart, speed, both = apart + gap * gap, speed + rate * rate, both + gap * rate
        standing[POINT + axis] += stopped * gap
        walking[RATE + axis] *= (1 - set_off) * _RATE_KEPT
        walking[POINT + axis] += STEP_S * walking[RATE + axis] - set_off * gap
    wider = walking[P_POINT] - standing[P_POINT]
    standing[P_POINT] += stopped * (wider + (1 - stopped) * apart) + _SWAY * STEP_S
    walking[P_POINT] += set_off * (-wider + (1 - set_off) * apart)
    walking[P_BOTH] = (1 - set_off) * (walking[P_BOTH] + set_off * both)
    walking[P_RATE] += set_off * (_WALKING_RATE**2 - walking[P_RATE] + (1 - set_off) * speed)
    walking[P_POINT] += STEP_S * (2 * walking[P_BOTH] + STEP_S * walking[P_RATE] + _SWAY)
    walking[P_BOTH] = _RATE_KEPT * (walking[P_BOTH] + STEP_S * walking[P_RATE])
    walking[P_RATE] = _RATE_KEPT**2 * walking[P_RATE] + _SWERVE * STEP_S


@kernel
def _odds(model: Floats, point: Floats, sigma: float, acuity: Floats) -> float:
    """The density of `point` over that of a random one."""
    variance, squared = model[P_POINT] + sigma**2, 0.0
    for axis in range(3):
        squared += ((point[axis] - model[POINT + axis]) * acuity[axis]) ** 2 / variance
    return float(over_random(np.sqrt(variance), acuity[1] == 0) / (1 + squared / 8) ** 4.5)


@kernel
def odds(state: Floats, point: Floats, sigma: float, acuity: Floats) -> float:
    """How much likelier `point` is from this source than from nowhere."""
    standing, walking = state[_STANDING], state[_WALKING]
    return float(
        standing[SHARE] * _odds(standing, point, sigma, acuity)
        + walking[SHARE] * _odds(walking, point, sigma, acuity)
    )


@kernel
def update(state: Floats, point: Floats, sigma: float, chance: float, acuity: Floats) -> float:
    """Take in a measurement as far as it is believable; return that belief."""
    false = _DOUBT * (1.02 - chance)
    total = belief = 0.0
    for model in state:
        true = chance * _odds(model, point, sigma, acuity)
        model[SHARE] *= true + false
        total += model[SHARE]
        trust = true / (true + false)
        belief += model[SHARE] * trust
        variance = model[P_POINT] + sigma**2 / max(trust, 1e-6)
        gain, rate_gain = model[P_POINT] / variance, model[P_BOTH] / variance
        for axis in range(3):
            innovation = point[axis] - model[POINT + axis]
            model[POINT + axis] += gain * innovation
            model[RATE + axis] += rate_gain * innovation
        model[P_RATE] -= rate_gain * model[P_BOTH]
        model[P_BOTH] *= 1 - gain
        model[P_POINT] *= 1 - gain
    for model in state:
        model[SHARE] /= total
    weight = belief / total / sigma**2
    state[0, WEIGHT] = 0.95 * state[0, WEIGHT] + weight
    state[0, TYPICAL] += weight / state[0, WEIGHT] * (sigma - state[0, TYPICAL])
    return belief / total


@kernel
def estimate(state: Floats) -> tuple[Floats, float]:
    """The point, and its deviation with the subarray that averaging cannot remove."""
    standing, walking, point = state[_STANDING], state[_WALKING], np.empty(3)
    share = walking[SHARE]
    variance = (1 - share) * standing[P_POINT] + share * walking[P_POINT]
    for axis in range(3):
        gap = walking[POINT + axis] - standing[POINT + axis]
        point[axis] = standing[POINT + axis] + share * gap
        variance += share * (1 - share) * gap * gap
    return point, np.sqrt(variance + (_LASTING * state[0, TYPICAL]) ** 2)


@kernel
def gap(state: Floats, other: Floats) -> float:
    """The distance between two states' points."""
    return distance(estimate(state)[0], estimate(other)[0])


@kernel
def speed(state: Floats) -> float:
    """The point's expected speed."""
    walking = state[_WALKING]
    squared = walking[RATE] ** 2 + walking[RATE + 1] ** 2 + walking[RATE + 2] ** 2
    return float(walking[SHARE] * np.sqrt(squared))


@kernel
def shift(state: Floats, change: Floats, variance: float) -> None:
    """The subarray itself moved, which changes the point by about `change`."""
    for model in state:
        for axis in range(3):
            model[POINT + axis] += change[axis]
        model[P_POINT] += variance
