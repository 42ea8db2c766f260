"""Delays between arrays that share a clock: bearings pick the region, and delays the point.

Each array's direct-path bins, beamed at the source, are a sparse copy of its sound with most echoes
left out. Those copies are correlated without ever being turned back into samples.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats, Ints, Records
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.fusion.fix import Fix, Fixer, likeliest
from hearwhere.edge.fusion.lags import FINE, LINK, choose_lags, correlation, with_lags
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.rig.model import Rig, Subarray

_FRAME, _HOP, _BINS = 128, 64, 65
_RIGID_M = 0.002  # for two subarrays of one array
_NARROWING = 3.0  # log of how much tighter a delay is than bearings
_MAX_SPAN_M = 20.0

_ATOM = np.dtype([("subarray", "i4"), ("bin", "i4"), ("hop", "i8"), ("value", "c8")])


class Baselines:
    """The pairs of subarrays that can be correlated, and where each pair's spectra are kept.

    Those are the pairs on one clock. Calibration, which trusts neither places nor clocks, gives
    `reaches_m` instead: for every pair (subarray, subarray), the longest TDOA to look for.
    """

    def __init__(
        self,
        rig: Rig,
        subarrays: Sequence[Subarray],
        grids: Sequence[Grid],
        reaches_m: Floats | None = None,
    ) -> None:
        self.metres_a_sample = rig.speed_of_sound / RATE_HZ
        self.origins = np.array([grid.origin for grid in grids])
        self.devices = np.array([subarray.device for subarray in subarrays])
        self.offsets = [  # (mic, 3) in samples, along the grid's axes
            grid.leads_m(subarray.mics, np.eye(3)) / self.metres_a_sample
            for subarray, grid in zip(subarrays, grids, strict=True)
        ]
        self.links = np.full((len(subarrays), len(subarrays)), -1, LINK)
        self.rows = 0
        for a, b in itertools.combinations(range(len(subarrays)), 2):
            span_m = math.dist(grids[a].origin, grids[b].origin)
            synchronous = subarrays[a].device == subarrays[b].device and span_m <= _MAX_SPAN_M
            if synchronous or reaches_m is not None:
                reach_m = 1.03 * span_m if reaches_m is None else reaches_m[a, b]
                hops = int(reach_m / self.metres_a_sample / _HOP) + 2
                rigid = subarrays[a].array == subarrays[b].array
                stds_m = (rig.arrays[subarrays[end].array].position_std_m for end in (a, b))
                # Boards that are close together are measured against each other more finely.
                stated_m = min(math.hypot(*stds_m) / math.sqrt(2), 0.03 * span_m)
                placement_m = _RIGID_M if rigid else max(stated_m, _RIGID_M)
                self.links[a, b] = self.links[b, a] = self.rows + hops, hops, span_m, placement_m
                self.rows += 2 * hops + 1


class Tdoas:
    """The correlations between arrays for one source."""

    def __init__(self, baselines: Baselines) -> None:
        self._baselines = baselines
        self._spectra = np.zeros((baselines.rows, _BINS), np.complex64)
        self._energies = np.zeros(len(baselines.origins))
        self._atoms = np.empty(0, _ATOM)  # the last detection's, then those being gathered
        self._earlier = self._count = 0

    def gather(
        self,
        subarray: int,
        spectrum: SpatialSpectrum,
        shares: Floats,
        point: Floats,
        first_sample: int,
    ) -> None:
        """Take the rows of one subarray's peak, if they are single bins."""
        if spectrum.times is None or spectrum.bands is None or spectrum.spectra is None:
            return
        if self._count + len(shares) > len(self._atoms):
            kept, self._atoms = self._atoms, np.empty(2 * (self._count + len(shares)), _ATOM)
            self._atoms[: self._count] = kept[: self._count]
        bins = spectrum.times, spectrum.bands, spectrum.spectra, shares
        where = self._baselines.offsets[subarray], point
        self._count = _beam(*bins, *where, subarray, first_sample, self._atoms, self._count)

    def correlate(self, keep: float) -> None:
        """Add in what has been gathered, after scaling what came before by `keep`."""
        links, atoms = self._baselines.links, self._atoms[: self._count]
        _cross(atoms, self._earlier, keep, links, self._spectra, self._energies)
        self._earlier = self._count = self._count - self._earlier

    def correlations(self, pairs: Ints) -> list[Floats]:
        """Each pair's cross-correlation at `FINE` lags a sample, of unit RMS, lag zero midway."""
        pieces, links = self._pieces(), self._baselines.links
        return [correlation(pieces, links, first, second) for first, second in pairs.tolist()]

    def refine(self, fixer: Fixer, measurements: Floats, fix: Fix, blur_m: float = 0.0) -> Fix:
        """The best fix with delays added to `measurements`, or `fix` if none fits well enough."""
        lines, evidence = self._baselines, fix.summary["evidence"]
        if np.count_nonzero(self._energies) < 2:
            return fix
        pieces = self._pieces()
        geometry = lines.links, lines.origins, lines.metres_a_sample / FINE
        pairs, merits, choices = choose_lags(
            pieces, self._energies, lines.devices, *geometry, fix.places, fix.weights
        )
        rivals, log_odds = [fix], [0.0]
        for merit, lags in zip(merits.tolist(), choices, strict=True):
            more = with_lags(measurements, pairs, lags, *geometry, blur_m)
            if (rival := fixer(more)) is not None:
                fit = math.log(rival.summary["evidence"] / evidence)
                rivals.append(rival)
                log_odds.append(merit + fit + _NARROWING * (len(more) - len(measurements)))
        return likeliest(rivals, log_odds)

    def _pieces(self) -> Floats:
        return np.fft.irfft(self._spectra, _FRAME * FINE).astype(np.float32, copy=False)


@kernel
def _beam(
    times: Ints,
    bins: Ints,
    spectra: Complexes,
    shares: Floats,
    offsets: Floats,
    point: Floats,
    subarray: int,
    first_sample: int,
    atoms: Records,
    count: int,
) -> int:
    """Delay-and-sum the rows that belong to a peak; only their phase and weight are kept."""
    turns = np.ones((_BINS, len(offsets)), np.complex64)
    for mic in range(len(offsets)):
        lead = offsets[mic, 0] * point[0] + offsets[mic, 1] * point[1] + offsets[mic, 2] * point[2]
        turns[1, mic] = np.exp(-2j * np.pi / _FRAME * lead)
    for k in range(2, _BINS):
        for mic in range(len(offsets)):
            turns[k, mic] = turns[k - 1, mic] * turns[1, mic]
    least = 0.01 * shares.max()
    for row in range(shares.size):
        if shares[row] > least:
            total, atom = np.complex64(0), atoms[count]
            for mic in range(len(offsets)):
                total += spectra[row, mic] * turns[bins[row], mic]
            power = np.float64(total.real) ** 2 + np.float64(total.imag) ** 2
            atom.value = total * np.sqrt(shares[row] / (power + 1e-60))
            atom.subarray, atom.bin, atom.hop = (
                subarray,
                bins[row],
                (times[row] + first_sample) // _HOP,
            )
            count += 1
    return count


@kernel
def _cross(
    atoms: Records, earlier: int, keep: float, links: Records, spectra: Complexes, energies: Floats
) -> None:
    """spectra[difference in hops, bin] += value * conj(other value), for atoms of one bin.

    The first `earlier` atoms have met each other already. The rest then take their place.
    """
    parts = spectra.reshape(-1).view(np.float32)
    for n in range(parts.size):
        parts[n] *= np.float32(keep) * (abs(parts[n]) > 1e-15)  # subnormal numbers are slow
    for subarray in range(energies.size):
        energies[subarray] *= keep
    newest, before = np.full(_BINS, -1), np.empty(len(atoms), np.int64)  # a chain for each bin
    for index in range(len(atoms)):
        atom = atoms[index]
        before[index], newest[atom.bin] = newest[atom.bin], index
        if index < earlier:
            continue
        energies[atom.subarray] += atom.value.real**2 + atom.value.imag**2
        other_index = before[index]
        while other_index >= 0:
            other = atoms[other_index]
            first, second = (atom, other) if atom.subarray < other.subarray else (other, atom)
            link, apart = links[first.subarray, second.subarray], first.hop - second.hop
            if abs(apart) <= link.hops:
                spectra[link.middle + apart, atom.bin] += first.value * second.value.conjugate()
            other_index = before[other_index]
    for index in range(earlier, len(atoms)):
        atoms[index - earlier] = atoms[index]
