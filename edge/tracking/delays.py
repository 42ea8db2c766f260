"""Delays between arrays that share a clock: bearings pick the region, and delays the point.

Each array's direct-path bins, beamed at the source, are a sparse copy of its sound with most echoes
left out. Those copies are correlated without ever being turned back into samples.
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats, Ints
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Part
from hearwhere.edge.tracking.fix import Fix, Fixer, likeliest
from hearwhere.edge.tracking.looks import delay_look, expected
from hearwhere.edge.tracking.peaks import Peak

_FRAME, _HOP, _FINE = 128, 64, 4  # correlations are sampled `_FINE` times a sample
_CANDIDATES, _HYPOTHESES, _BEAM = 6, 3, 7
_PLACEMENT_M, _SPEED_ERROR = 0.02, 0.012  # how wrong a rig file may be
_RIGID_M = 0.002  # for two parts of one array
_TRUST, _CHANCE_HEIGHT = 3.0, 3.0
_CLOSE, _CAUTION = 4.0, 1.5
_NARROWING = 3.0  # log of how much tighter a delay is than bearings
_MAX_SPAN_M = 20.0

Pair = tuple[int, int]  # of listeners; a lag is how much later the first one hears
Lags = dict[Pair, float]
Atoms = tuple[Ints, Ints, Complexes]  # times, bins, values


class Delays:
    """The correlations between arrays for one source."""

    def __init__(self, parts: list[Part], grids: list[Grid], speed_of_sound: float) -> None:
        self._parts, self._grids = parts, grids
        self._metres_a_sample = speed_of_sound / RATE_HZ
        self._spectra: dict[Pair, Complexes] = {}
        self._energies = np.zeros(len(parts))
        self._earlier: dict[int, Atoms] = {}

    def add(self, peaks: Iterable[Peak], first_sample: int, keep: float) -> None:
        """Take in a detection's peaks, after scaling what came before by `keep`."""
        atoms = {
            p.sensor: self._atoms(p, first_sample) for p in peaks if p.votes.spectra is not None
        }
        self._energies *= keep
        for spectra in self._spectra.values():
            spectra *= keep
        for sensor, (_, _, values) in atoms.items():
            self._energies[sensor] += np.vdot(values, values).real
        for pair in itertools.combinations(sorted(atoms.keys() | self._earlier.keys()), 2):
            first, second = (self._parts[sensor] for sensor in pair)
            span_m = self._span_m(*pair)
            if first.device != second.device or span_m > _MAX_SPAN_M:
                continue
            if pair not in self._spectra:
                hops = int(1.03 * span_m / self._metres_a_sample / _HOP) + 2
                self._spectra[pair] = np.zeros((2 * hops + 1, _FRAME // 2 + 1), np.complex64)
            for ones, others in ((atoms, atoms), (atoms, self._earlier), (self._earlier, atoms)):
                if pair[0] in ones and pair[1] in others:
                    _cross(*ones[pair[0]], *others[pair[1]], self._spectra[pair])
        self._earlier = atoms

    def refine(self, fixer: Fixer, looks: list[Floats], fix: Fix, blur_m: float = 0.0) -> Fix:
        """The best fix with delays added to `looks`, or `fix` if none fits well enough."""
        curves: dict[Pair, Floats] = {}
        for (first, second), spectra in self._spectra.items():
            if self._energies[first] > 0 and self._energies[second] > 0:
                curves[first, second] = _overlap(scipy.fft.irfft(spectra, _FRAME * _FINE))
                curves[second, first] = curves[first, second][::-1].copy()
        rivals = [(0.0, fix)]
        for merit, lags in self._hypotheses(curves, fix):
            delays = [self._look(*pair, lag, blur_m) for pair, lag in lags.items()]
            if (candidate := fixer(np.array(looks + delays))) is not None:
                fit = math.log(candidate.evidence / fix.evidence) + _NARROWING * len(delays)
                rivals.append((merit + fit, candidate))
        return likeliest(rivals)

    def _span_m(self, first: int, second: int) -> float:
        return float(np.linalg.norm(self._grids[first].origin - self._grids[second].origin))

    def _atoms(self, peak: Peak, first_sample: int) -> Atoms:
        votes, part, grid = peak.votes, self._parts[peak.sensor], self._grids[peak.sensor]
        assert votes.times is not None and votes.bands is not None and votes.spectra is not None
        leads = grid.leads_m(part.mics, peak.point) / self._metres_a_sample
        return _beam(votes.times + first_sample, votes.bands, votes.spectra, peak.shares, leads)

    def _look(self, first: int, second: int, lag: float, blur_m: float) -> Floats:
        further_m = lag / _FINE * self._metres_a_sample
        rigid = self._parts[first].array == self._parts[second].array
        placement_m = _RIGID_M if rigid else min(_PLACEMENT_M, 0.03 * self._span_m(first, second))
        blur_m = min(blur_m, blur_m * self._span_m(first, second) / 2)
        sigma_m = float(np.sqrt(placement_m**2 + (_SPEED_ERROR * further_m) ** 2 + blur_m**2))
        return delay_look(self._grids[first].origin, self._grids[second].origin, further_m, sigma_m)

    def _hypotheses(self, curves: dict[Pair, Floats], fix: Fix) -> list[tuple[float, Lags]]:
        """The best sets of lags from each clock's loudest array, with their merit as log odds.

        Lags around a loop of arrays must sum to zero, so every further pair checks the choice.
        """
        loudest: dict[int, int] = {}
        order = np.argsort(-self._energies).tolist()
        pairs = [(n, loudest.setdefault(self._parts[n].device, n)) for n in order]
        pairs = [pair for pair in pairs if pair in curves]
        if not pairs:
            return []
        looks = np.array([self._look(*pair, 0.0, 0.0) for pair in pairs])
        means, covariance = _foreseen(looks, fix.places, fix.weights, self._metres_a_sample / _FINE)
        beam: list[tuple[float, float, Lags]] = [(0.0, 0.0, {})]
        for index, pair in enumerate(pairs):
            grown = list(beam)
            peaks = _best_lags(curves[pair], means[index], math.sqrt(covariance[index, index]))
            for rank, merit, lags in beam:
                # Given the lags chosen so far; only the last matters much.
                mean, variance = means[index], covariance[index, index]
                if lags:
                    last = pairs.index(next(reversed(lags)))
                    slope = covariance[index, last] / covariance[last, last]
                    mean += slope * (lags[pairs[last]] - means[last])
                    variance -= slope * covariance[index, last]
                for lag, height in peaks.tolist():
                    gain = _log_odds(height)
                    for (other, reference), other_lag in lags.items():
                        if reference == pair[1] and (pair[0], other) in curves:
                            gain += _log_odds(_height_near(curves[pair[0], other], lag - other_lag))
                    fit = -0.5 * (lag - mean) ** 2 / variance
                    grown.append((rank + gain + fit, merit + gain, lags | {pair: lag}))
            beam = sorted(grown, key=lambda hypothesis: -hypothesis[0])[:_BEAM]
        close = [(merit, lags) for rank, merit, lags in beam if lags and rank > beam[0][0] - _CLOSE]
        return close[:_HYPOTHESES]


def _log_odds(height: float) -> float:
    """That a peak is the direct path's. Echoes make peaks of every height, so it levels off."""
    return _TRUST * math.log(max(height, 0.5) / _CHANCE_HEIGHT)


@kernel
def _foreseen(
    looks: Floats, places: Floats, weights: Floats, a_lag_m: float
) -> tuple[Floats, Floats]:
    """The mean and covariance of the lags that bearings foresee, with room for their errors."""
    lags, means = np.empty((len(looks), weights.size)), np.empty(len(looks))
    covariance = np.empty((len(looks), len(looks)))
    for row in range(len(looks)):
        lags[row] = expected(looks[row], places)[0] / a_lag_m
        means[row] = np.sum(lags[row] * weights)
        lags[row] -= means[row]
        for column in range(row + 1):
            shared = _CAUTION * np.sum(lags[row] * lags[column] * weights)
            covariance[row, column] = covariance[column, row] = shared
        covariance[row, row] += (1.5 * _PLACEMENT_M / a_lag_m) ** 2 + (
            _SPEED_ERROR * means[row]
        ) ** 2
    return means, covariance


@kernel
def _beam(times: Ints, bins: Ints, spectra: Complexes, shares: Floats, leads: Floats) -> Atoms:
    """Delay-and-sum the rows that belong to a peak; only their phase and weight are kept."""
    rows = np.flatnonzero(shares > 0.01 * shares.max())
    values = np.empty(rows.size, np.complex64)
    for index, row in enumerate(rows):
        total = 0j
        for mic in range(leads.size):
            total += spectra[row, mic] * np.exp(-2j * np.pi * bins[row] / _FRAME * leads[mic])
        values[index] = total / (abs(total) + 1e-30) * np.sqrt(shares[row])
    return times[rows], bins[rows], values


@kernel
def _cross(
    times: Ints,
    bins: Ints,
    values: Complexes,
    other_times: Ints,
    other_bins: Ints,
    other_values: Complexes,
    spectra: Complexes,
) -> None:
    """spectra[difference in hops, bin] += value * conj(other value), for atoms of one bin."""
    hops = len(spectra) // 2
    order = np.argsort(other_bins, kind="mergesort")
    starts = np.searchsorted(other_bins[order], np.arange(spectra.shape[1] + 1))
    for atom in range(times.size):
        k = bins[atom]
        for other in order[starts[k] : starts[k + 1]]:
            apart = (times[atom] - other_times[other]) // _HOP
            if abs(apart) <= hops:
                spectra[hops + apart, k] += values[atom] * np.conj(other_values[other])


@kernel
def _overlap(pieces: Floats) -> Floats:
    """Cross-fade each hop's circular correlation into one curve of unit RMS, lag zero midway."""
    hop = _HOP * _FINE
    curve = np.zeros((len(pieces) + 1) * hop + 1)
    for piece in range(len(pieces)):
        for lag in range(-hop + 1, hop):
            curve[(piece + 1) * hop + lag] += pieces[piece, lag] * (1 - abs(lag) / hop)
    return curve / (math.sqrt(np.mean(curve * curve)) + 1e-30)


@kernel
def _best_lags(curve: Floats, mean: float, spread: float) -> Floats:
    """Rows of lag and height, for the peaks that best suit a Gaussian prior."""
    middle, best = curve.size // 2, np.zeros((_CANDIDATES, 3))
    best[:, 2] = -np.inf
    first = max(int(middle + mean - 4 * spread), 1)
    for n in range(first, min(int(middle + mean + 4 * spread) + 1, curve.size - 1)):
        if curve[n] > max(curve[n - 1], curve[n + 1], 1.0):
            fit = -0.5 * ((n - middle - mean) / spread) ** 2
            worst = np.argmin(best[:, 2])
            if curve[n] + fit > best[worst, 2]:
                bend = 2 * curve[n] - curve[n - 1] - curve[n + 1]
                lag = n - middle + 0.5 * (curve[n + 1] - curve[n - 1]) / bend
                best[worst] = lag, curve[n], curve[n] + fit
    return best[best[:, 2] > -np.inf, :2]


@kernel
def _height_near(curve: Floats, lag: float) -> float:
    n = round(lag) + curve.size // 2
    return float(curve[n - 1 : n + 2].max()) if 1 <= n < curve.size - 1 else 0.0
