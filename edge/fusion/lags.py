"""Choosing, among the peaks of correlations between arrays, the lags of the direct path.

A pair's lag is how much later its first subarray hears, in samples times `FINE`.
"""

import math

import numpy as np

from hearwhere.edge.conventions import Floats, Ints, Records
from hearwhere.edge.fusion.measurements import (
    COLUMNS,
    predicted,
    tdoa_measurement,
    weighted_covariance,
)
from hearwhere.edge.jit import kernel

FINE = 4
_CANDIDATES, _HYPOTHESES, _BEAM = 6, 3, 7
_SLACK_M, _SPEED_ERROR = 0.03, 0.012  # how wrong a rig file may be
_TRUST, _CHANCE_HEIGHT = 3.0, 3.0
_CLOSE, _CAUTION = 4.0, 1.5
_RANK, _MERIT, _LAGS = 0, 1, 2  # a hypothesis; a lag is NaN where it takes none

# Two subarrays. Their correlation is in pieces, one for each difference in hops, about `middle`.
LINK = np.dtype([("middle", "i8"), ("hops", "i8"), ("span_m", "f8"), ("placement_m", "f8")])


@kernel
def choose_lags(
    pieces: Floats,
    energies: Floats,
    devices: Ints,
    links: Records,
    origins: Floats,
    a_lag_m: float,
    places: Floats,
    weights: Floats,
) -> tuple[Ints, Floats, Floats]:
    """Pairs with each clock's loudest array, and the best sets of their lags, with log odds.

    Lags around a loop of arrays must sum to zero, so every further pair checks the choice.
    """
    pairs = _pairs(energies, devices, links)
    means, covariance = _predicted_lags(pairs, origins, a_lag_m, places, weights)
    beam = np.full((1, _LAGS + len(pairs)), np.nan)
    beam[0, _RANK] = beam[0, _MERIT] = 0
    for index in range(len(pairs)):
        subarray, reference = pairs[index, 0], pairs[index, 1]
        curve = correlation(pieces, links, subarray, reference)
        peaks = _best_lags(curve, means[index], math.sqrt(covariance[index, index]))
        grown = _repeated(beam, 1 + len(peaks))
        for row in range(len(beam), len(grown)):
            own, peak = grown[row], peaks[row // len(beam) - 1]
            lag, height = peak[0], peak[1]
            mean, variance = means[index], covariance[index, index]
            for last in range(index - 1, -1, -1):  # of the lags chosen, only the last matters much
                if not np.isnan(own[_LAGS + last]):
                    gain = covariance[index, last] / covariance[last, last]
                    mean += gain * (own[_LAGS + last] - means[last])
                    variance -= gain * covariance[index, last]
                    break
            own[_LAGS + index] = lag
            _add_score(own, _log_odds(height), -0.5 * (lag - mean) ** 2 / variance)
        for other in range(index):
            if pairs[other, 1] == reference and links[subarray, pairs[other, 0]].hops >= 0:
                curve = correlation(pieces, links, subarray, pairs[other, 0])
                for own in grown[len(beam) :]:
                    lag = own[_LAGS + index] - own[_LAGS + other]
                    if not np.isnan(lag):
                        _add_score(own, _log_odds(_height_near(curve, lag)), 0.0)
        beam = grown[np.argsort(-grown[:, _RANK], kind="mergesort")[:_BEAM]]
    merits, choices, count = np.empty(_HYPOTHESES), np.empty((_HYPOTHESES, len(pairs))), 0
    for own in beam:
        takes_none = own[_RANK] == 0 and own[_MERIT] == 0
        if count < _HYPOTHESES and not takes_none and own[_RANK] > beam[0, _RANK] - _CLOSE:
            choices[count] = own[_LAGS:]
            merits[count], count = own[_MERIT], count + 1
    return pairs, merits[:count], choices[:count]


@kernel
def with_lags(
    measurements: Floats,
    pairs: Ints,
    lags: Floats,
    links: Records,
    origins: Floats,
    a_lag_m: float,
    blur_m: float,
) -> Floats:
    """`measurements`, and a TDOA for each lag. The source may have moved by `blur_m` since."""
    more, count = np.empty((len(measurements) + len(pairs), COLUMNS)), len(measurements)
    more[:count] = measurements
    for index in range(len(pairs)):
        further_m = lags[index] * a_lag_m
        if not np.isnan(further_m):
            first, second = pairs[index, 0], pairs[index, 1]
            link = links[first, second]
            moved_m = blur_m * min(1.0, link.span_m / 2)
            sigma_m = np.sqrt(link.placement_m**2 + (_SPEED_ERROR * further_m) ** 2 + moved_m**2)
            more[count] = tdoa_measurement(origins[first], origins[second], further_m, sigma_m)
            count += 1
    return more[:count]


@kernel
def _pairs(energies: Floats, devices: Ints, links: Records) -> Ints:
    pairs, count = np.empty((energies.size, 2), np.int64), 0
    loudest = np.full(devices.max() + 1, -1)
    for subarray in np.argsort(-energies, kind="mergesort"):
        reference = loudest[devices[subarray]]
        if reference < 0:
            loudest[devices[subarray]] = subarray
        elif energies[subarray] > 0 and links[subarray, reference].hops >= 0:
            pairs[count, 0], pairs[count, 1], count = subarray, reference, count + 1
    return pairs[:count]


@kernel
def _repeated(rows: Floats, times: int) -> Floats:
    out = np.empty((times * len(rows), rows.shape[1]))
    for row in range(len(out)):
        out[row] = rows[row % len(rows)]
    return out


@kernel
def _add_score(hypothesis: Floats, merit: float, fit: float) -> None:
    hypothesis[_MERIT] += merit
    hypothesis[_RANK] += merit + fit


@kernel
def _log_odds(height: float) -> float:
    """That a peak is the direct path's. Echoes make peaks of every height, so it levels off."""
    return _TRUST * math.log(max(height, 0.5) / _CHANCE_HEIGHT)


@kernel
def _predicted_lags(
    pairs: Ints, origins: Floats, a_lag_m: float, places: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of the lags that bearings predict, with room for their errors."""
    paths, means = np.empty((len(pairs), weights.size)), np.empty(len(pairs))
    covariance = np.empty((len(pairs), len(pairs)))
    for row in range(len(pairs)):
        measurement = tdoa_measurement(origins[pairs[row, 0]], origins[pairs[row, 1]], 0.0, 1.0)
        paths[row] = predicted(measurement, places)[0]
        means[row] = paths[row] @ weights / a_lag_m
        for column in range(row + 1):
            shared = _CAUTION * weighted_covariance(paths[row], paths[column], weights) / a_lag_m**2
            covariance[row, column] = covariance[column, row] = shared
        covariance[row, row] += (_SLACK_M / a_lag_m) ** 2 + (_SPEED_ERROR * means[row]) ** 2
    return means, covariance


@kernel
def correlation(pieces: Floats, links: Records, first: int, second: int) -> Floats:
    """Cross-fade each hop's circular correlation into one curve of unit RMS, lag zero midway."""
    link, hop = links[first, second], pieces.shape[1] // 2
    curve, step = np.zeros((2 * link.hops + 2) * hop + 1, np.float32), np.float32(1 / hop)
    for index in range(2 * link.hops + 1):
        piece = pieces[link.middle - link.hops + index]
        rising, falling, wrapped = curve[index * hop :], curve[(index + 1) * hop :], piece[hop:]
        for n in range(hop):
            rising[n] += wrapped[n] * np.float32(n) * step
        for n in range(hop):
            falling[n] = piece[n] * np.float32(hop - n) * step
    scale = np.float32(1 / (math.sqrt(curve @ curve / curve.size) + 1e-30))
    for n in range(curve.size):
        curve[n] *= scale
    return curve if first < second else curve[::-1].copy()


@kernel
def _best_lags(curve: Floats, mean: float, spread: float) -> Floats:
    """Rows of lag and height, for the peaks that best suit a Gaussian prior."""
    middle, best, count = curve.size // 2, np.zeros((_CANDIDATES, 3)), 0
    first = max(int(middle + mean - 4 * spread), 1)
    for n in range(first, min(int(middle + mean + 4 * spread) + 1, curve.size - 1)):
        if curve[n] > max(curve[n - 1], curve[n + 1], 1.0):
            merit = curve[n] - 0.5 * ((n - middle - mean) / spread) ** 2
            worst = count if count < _CANDIDATES else np.argmin(best[:, 2])
            if count < _CANDIDATES or merit > best[worst, 2]:
                bend = 2 * curve[n] - curve[n - 1] - curve[n + 1]
                best[worst, 0] = n - middle + 0.5 * (curve[n + 1] - curve[n - 1]) / bend
                best[worst, 1], best[worst, 2], count = curve[n], merit, min(count + 1, _CANDIDATES)
    return best[:count]


@kernel
def _height_near(curve: Floats, lag: float) -> float:
    n = round(lag) + curve.size // 2
    return float(max(curve[n - 1], curve[n], curve[n + 1])) if 1 <= n < curve.size - 1 else 0.0
