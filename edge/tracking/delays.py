"""Delays between arrays that share a clock: bearings pick the region, and delays the point.

Each array's direct-path bins, beamed at the source, are a sparse copy of its sound with most echoes
left out. Those copies are correlated without ever being turned back into samples.
"""

import itertools
from collections.abc import Iterable

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats, Ints
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Part
from hearwhere.edge.tracking.fix import Fix, Fixer
from hearwhere.edge.tracking.looks import delay_look, expectation
from hearwhere.edge.tracking.peaks import Peak

_FRAME, _HOP, _FINE = 128, 64, 4  # correlations are sampled `_FINE` times a sample
_CANDIDATES, _HYPOTHESES, _BEAM = 5, 3, 12
_PLACEMENT_M, _SPEED_ERROR = 0.02, 0.012  # how wrong a rig file may be
_RIGID_M = 0.002  # for two parts of one array
_TRUST = 22.0  # log odds for each unit of normalized correlation
_CHANCE_CORRELATION = 0.12
_MAX_SPAN_M = 20.0

Atoms = tuple[Ints, Ints, Complexes]  # times, bins, values


class Delays:
    """The correlations between arrays for one source."""

    def __init__(self, parts: list[Part], grids: list[Grid], speed_of_sound: float) -> None:
        self._parts, self._grids = parts, grids
        self._metres_a_sample = speed_of_sound / RATE_HZ
        self._spectra: dict[tuple[int, int], Complexes] = {}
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
        curves = {
            pair: self._curve(pair) for pair in self._spectra if self._energies[list(pair)].all()
        }
        best, best_score = fix, 0.0
        for merit, lags in self._hypotheses(curves, fix):
            delays = [self._look(*pair, lag, blur_m) for pair, lag in lags.items()]
            candidate = fixer(np.array(looks + delays))
            if candidate is not None:
                score = merit + np.log(candidate.evidence / fix.evidence) + 2.0 * len(delays)
                if score > best_score:
                    best, best_score = candidate, score
        return best

    def _span_m(self, first: int, second: int) -> float:
        return float(np.linalg.norm(self._grids[first].origin - self._grids[second].origin))

    def _atoms(self, peak: Peak, first_sample: int) -> Atoms:
        votes, part, grid = peak.votes, self._parts[peak.sensor], self._grids[peak.sensor]
        assert votes.times is not None and votes.bands is not None and votes.spectra is not None
        leads = grid.leads_m(part.mics, peak.point) / self._metres_a_sample
        return _beam(votes.times + first_sample, votes.bands, votes.spectra, peak.shares, leads)

    def _curve(self, pair: tuple[int, int]) -> Floats:
        """Normalized correlation, with lag zero in the middle."""
        pieces = scipy.fft.irfft(self._spectra[pair], _FRAME * _FINE)
        scale = _FRAME * _FINE / 2 / np.sqrt(self._energies[pair[0]] * self._energies[pair[1]])
        return _overlap(pieces, scale)

    def _look(self, first: int, second: int, lag: float, blur_m: float) -> Floats:
        further_m = lag / _FINE * self._metres_a_sample
        rigid = self._parts[first].array == self._parts[second].array
        placement_m = _RIGID_M if rigid else min(_PLACEMENT_M, 0.03 * self._span_m(first, second))
        blur_m = min(blur_m, blur_m * self._span_m(first, second) / 2)
        sigma_m = float(np.sqrt(placement_m**2 + (_SPEED_ERROR * further_m) ** 2 + blur_m**2))
        return delay_look(self._grids[first].origin, self._grids[second].origin, further_m, sigma_m)

    def _hypotheses(
        self, curves: dict[tuple[int, int], Floats], fix: Fix
    ) -> list[tuple[float, dict[tuple[int, int], float]]]:
        """The best sets of lags from each clock's loudest array, with their merit as log odds.

        Lags around a loop of arrays must sum to zero, so every further pair checks the choice.
        """
        loudest: dict[int, int] = {}
        beam: list[tuple[float, float, dict[tuple[int, int], float]]] = [(0.0, 0.0, {})]
        for sensor in np.argsort(-self._energies).tolist():
            reference = loudest.setdefault(self._parts[sensor].device, sensor)
            curve = _oriented(curves, sensor, reference)
            if curve is None:
                continue
            look = self._look(sensor, reference, 0.0, 0.0)
            mean, variance = expectation(look, fix.places, fix.weights)
            a_lag_m = self._metres_a_sample / _FINE
            spread = np.sqrt(2 * variance + 0.03**2 + (0.02 * mean[0]) ** 2) / a_lag_m
            grown = list(beam)
            for lag, height, fit in _best_lags(curve, mean[0] / a_lag_m, spread).tolist():
                for rank, merit, lags in beam:
                    gain = height - _CHANCE_CORRELATION
                    for (other, its_reference), other_lag in lags.items():
                        check = _oriented(curves, sensor, other)
                        if its_reference == reference and check is not None:
                            gain += _height_near(check, lag - other_lag) - _CHANCE_CORRELATION
                    joined = lags | {(sensor, reference): lag}
                    grown.append((rank + _TRUST * gain + fit, merit + _TRUST * gain, joined))
            beam = sorted(grown, key=lambda hypothesis: -hypothesis[0])[:_BEAM]
        close = [(merit, lags) for rank, merit, lags in beam if lags and rank > beam[0][0] - 4]
        return close[:_HYPOTHESES]


def _oriented(curves: dict[tuple[int, int], Floats], first: int, second: int) -> Floats | None:
    """The correlation whose lag is how much later `first` hears than `second`."""
    if (second, first) in curves:
        return curves[second, first][::-1].copy()
    return curves.get((first, second))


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
def _overlap(pieces: Floats, scale: float) -> Floats:
    """Cross-fade each difference in hops' circular correlation into one curve."""
    hop = _HOP * _FINE
    curve = np.zeros((len(pieces) + 1) * hop + 1)
    for piece in range(len(pieces)):
        for lag in range(-hop + 1, hop):
            curve[(piece + 1) * hop + lag] += scale * pieces[piece, lag] * (1 - abs(lag) / hop)
    return curve


@kernel
def _best_lags(curve: Floats, mean: float, spread: float) -> Floats:
    """Rows of lag, height and log prior, for the peaks that best suit a Gaussian prior."""
    middle, best = curve.size // 2, np.zeros((_CANDIDATES, 4))
    best[:, 3] = -np.inf
    first = max(int(middle + mean - 4 * spread), 1)
    for n in range(first, min(int(middle + mean + 4 * spread) + 1, curve.size - 1)):
        if curve[n] > max(curve[n - 1], curve[n + 1], 0.3 * _CHANCE_CORRELATION):
            fit = -0.5 * ((n - middle - mean) / spread) ** 2
            worst = np.argmin(best[:, 3])
            if _TRUST * curve[n] + fit > best[worst, 3]:
                bend = 2 * curve[n] - curve[n - 1] - curve[n + 1]
                lag = n - middle + 0.5 * (curve[n + 1] - curve[n - 1]) / bend
                best[worst] = lag, curve[n], fit, _TRUST * curve[n] + fit
    return best[best[:, 3] > -np.inf, :3]


@kernel
def _height_near(curve: Floats, lag: float) -> float:
    n = round(lag) + curve.size // 2
    return float(curve[n - 1 : n + 2].max()) if 1 <= n < curve.size - 1 else 0.0
