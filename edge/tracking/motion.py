"""One subarray's DOA of one source, followed by interacting multiple models.

The IMM (Blom and Bar-Shalom, 1988) mixes three Kalman filters: for a source that stands, one that
walks, and one that sways or darts. The rate of a moving DOA is an Ornstein-Uhlenbeck process. Each
filter takes a step's peaks by probabilistic data association (Bar-Shalom and Tse, 1975). All axes
of a DOA share one covariance, so a filter is a few numbers and needs no matrices.
"""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats, Record, Records
from hearwhere.edge.fusion.measurements import KIND, LINE, PRECISION, over_random
from hearwhere.edge.jit import kernel

# A state is (motion model, column). The P columns are the covariance of one axis and its rate.
STANDING, WALKING, LIVELY, MODELS = range(4)
DOA, RATE, P_DOA, P_CROSS, P_RATE, PROBABILITY, COLUMNS = 0, 3, 6, 7, 8, 9, 10
_GATE, _BEYOND_GATE = 64.0, 1e-100  # a squared innovation, and the density past it


@kernel
def start(state: Floats, peak: Record, parameters: Record) -> None:
    """Make `state` that after a first peak."""
    state[:] = 0
    for model in state:
        for axis in range(3):
            model[DOA + axis] = peak.point[axis]
        model[P_DOA] = (parameters.noise_scale * peak.sigma) ** 2
        model[PROBABILITY] = parameters.moving_at_birth / 2
    state[STANDING, PROBABILITY] = 1 - parameters.moving_at_birth
    state[WALKING, P_RATE] = parameters.walking_speed**2
    state[LIVELY, P_RATE] = parameters.lively_speed**2


@kernel
def predict(
    state: Floats, sensor: Floats, switching: float, restlessness: float, parameters: Record
) -> None:
    """Mix the models, and move on by a step. `switching` scales the rates of changing model.

    A source that is wholly restless sets off as readily as it settles.
    """
    before, shares = state.copy(), np.empty(MODELS)
    slower = switching * parameters.settling * STEP_S
    faster = switching * parameters.setting_off * STEP_S + restlessness**2 * slower
    for model in range(MODELS):
        for earlier in range(MODELS):
            transition = faster if model > earlier else slower
            if earlier == model:
                transition = 1 - faster * (LIVELY - model) - slower * model
            shares[earlier] = transition * before[earlier, PROBABILITY]
        _merge(before, shares, sensor, state[model])
    state[STANDING, RATE:P_DOA] = 0
    state[STANDING, P_CROSS] = state[STANDING, P_RATE] = 0
    _coast(state[WALKING], parameters.walking_speed, parameters.walking_time)
    _coast(state[LIVELY], parameters.lively_speed, parameters.lively_time)
    for model in range(MODELS):
        state[model, P_DOA] += parameters.wander**2 * STEP_S


@kernel
def _coast(model: Floats, speed: float, lasting_s: float) -> None:
    kept = np.exp(-STEP_S / lasting_s)
    model[P_RATE] = kept**2 * model[P_RATE] + (1 - kept**2) * speed**2
    model[P_CROSS] *= kept
    for axis in range(3):
        model[RATE + axis] *= kept
        model[DOA + axis] += STEP_S * model[RATE + axis]
    model[P_DOA] += STEP_S * (2 * model[P_CROSS] + STEP_S * model[P_RATE])
    model[P_CROSS] += STEP_S * model[P_RATE]


@kernel
def _merge(parts: Floats, weights: Floats, sensor: Floats, out: Floats) -> None:
    """Moment matching: `out` gets the mixture's mean and covariance, and its total weight."""
    total = 1e-300
    for part in range(len(parts)):
        total += weights[part]
    for column in range(PROBABILITY):
        out[column] = 0
        for part in range(len(parts)):
            out[column] += weights[part] / total * parts[part, column]
    axes = 1 if sensor[KIND] == LINE else 2
    for part in range(len(parts)):
        share = weights[part] / (total * axes)
        for axis in range(3):
            doa = (parts[part, DOA + axis] - out[DOA + axis]) * sensor[PRECISION + axis]
            rate = (parts[part, RATE + axis] - out[RATE + axis]) * sensor[PRECISION + axis]
            out[P_DOA] += share * doa * doa
            out[P_CROSS] += share * doa * rate
            out[P_RATE] += share * rate * rate
    out[PROBABILITY] = total


@kernel
def squared_distance(doa: Floats, other: Floats, sensor: Floats) -> float:
    """Between two DOAs, with each axis weighted by how well the subarray measures it."""
    squared = 0.0
    for axis in range(3):
        squared += ((doa[axis] - other[axis]) * sensor[PRECISION + axis]) ** 2
    return squared


@kernel
def _innovation(
    model: Floats, peak: Record, sensor: Floats, parameters: Record
) -> tuple[float, float]:
    """The peak's density under one model, and its noise variance, which grows for an outlier."""
    noise = (parameters.noise_scale * peak.sigma) ** 2
    variance, is_line, tails = model[P_DOA] + noise, sensor[KIND] == LINE, parameters.tails
    normalized = squared_distance(peak.point[:], model, sensor) / variance
    if normalized > _GATE:
        return _BEYOND_GATE, np.inf
    order = tails + (1 if is_line else 2)
    density = over_random(np.sqrt(variance), is_line) * (1 + normalized / tails) ** (-order / 2)
    return density, noise * max(1.0, (tails + normalized) / order)


@kernel
def density(state: Floats, peak: Record, sensor: Floats, parameters: Record) -> float:
    """The predicted density of the source's peak, at `peak`."""
    total = 0.0
    for model in state:
        total += model[PROBABILITY] * _innovation(model, peak, sensor, parameters)[0]
    return total


@kernel
def update(
    state: Floats, peaks: Records, weights: Floats, sensor: Floats, parameters: Record
) -> None:
    """Take in `peaks`. Each is the source's with its weight, and none is with the remainder."""
    count = len(peaks)
    outcomes, shares = np.empty((count + 1, COLUMNS)), np.zeros(count + 1)
    scaled = np.zeros(count)
    for index in range(count):
        if weights[index] > 0:
            scaled[index] = weights[index] / density(state, peaks[index], sensor, parameters)
    for model in state:
        for index in range(count + 1):
            outcome = outcomes[index]
            for column in range(COLUMNS):
                outcome[column] = model[column]
            if index < count and weights[index] > 0:
                own, noise = _innovation(model, peaks[index], sensor, parameters)
                shares[index] = scaled[index] * own
                _correct(outcome, peaks[index], noise)
        shares[count] = max(1 - weights.sum(), 1e-12)
        prior = model[PROBABILITY]
        _merge(outcomes, shares, sensor, model)
        model[PROBABILITY] = prior * model[PROBABILITY] + 1e-12


@kernel
def _correct(model: Floats, peak: Record, noise: float) -> None:
    variance = model[P_DOA] + noise
    gain, rate_gain = model[P_DOA] / variance, model[P_CROSS] / variance
    for axis in range(3):
        innovation = peak.point[axis] - model[DOA + axis]
        model[DOA + axis] += gain * innovation
        model[RATE + axis] += rate_gain * innovation
    model[P_RATE] -= rate_gain * model[P_CROSS]
    model[P_CROSS] *= 1 - gain
    model[P_DOA] *= 1 - gain


@kernel
def estimate(state: Floats, sensor: Floats, out: Floats) -> None:
    """Fill `out`, which has a model's columns, with the mixture of all models."""
    _merge(state, state[:, PROBABILITY].copy(), sensor, out)


@kernel
def likeliest(state: Floats) -> Floats:
    """The model that is most probable."""
    best = STANDING
    for model in range(MODELS):
        best = model if state[model, PROBABILITY] > state[best, PROBABILITY] else best
    return np.asarray(state[best])


@kernel
def settle(state: Floats) -> None:
    """Give all the probability to the likeliest model."""
    best = likeliest(state)[PROBABILITY]
    for model in state:
        model[PROBABILITY] = max(1.0 * (model[PROBABILITY] == best), 1e-12)


@kernel
def shift(state: Floats, change: Floats, variance: float) -> None:
    """The subarray itself moved, which changes the DOA by about `change`."""
    for model in state:
        for axis in range(3):
            model[DOA + axis] += change[axis]
        model[P_DOA] += variance
