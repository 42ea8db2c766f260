"""From one subarray's spectrum to the few points that they support."""

from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Floats, Ints, Records
from hearwhere.edge.features.background import STEADY_SHARE, steadiness
from hearwhere.edge.features.grid import Grid, Kind
from hearwhere.edge.fusion.numerics import distance
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.methods.error_model import TRAITS, ErrorModel, judge

MAX_PEAKS = 4
_CELLS, _CELLS_A_STEP = 512, 32
_WORTH_DOUBTING = 0.3  # a peak's chance
_WEAKEST = 0.06  # of the strongest peak's height
_NOTHING, _CENTRE = np.zeros(0, np.int64), np.zeros(3)

# One subarray's measurement of one source.
PEAK = np.dtype(
    [
        ("point", "f8", 3),  # in its grid's coordinates
        ("sigma", "f8"),
        ("chance", "f8"),  # that it is a source, and not an echo or noise; 0 in an unused entry
        ("signature", "f4", _CELLS),  # unit vector: where in time and frequency its spectrum lay
        ("has_signature", "?"),
    ],
    align=True,
)


class PeakFinder:
    """Fills `peaks`, which has `MAX_PEAKS` entries, with one subarray's strongest first."""

    def __init__(self, grid: Grid, errors: ErrorModel, peaks: Records) -> None:
        self._constants = (grid.points, grid.neighbours, _facts(grid), *errors.layers, peaks)
        self._points, self._chances = peaks["point"], peaks["chance"]

    def __call__(self, spectrum: SpatialSpectrum, steps: int = 1) -> Floats:
        """What each row of spectrum, gathered over `steps`, gave each peak found: (peak, row)."""
        bands = _NOTHING if spectrum.bands is None else spectrum.bands
        times = _NOTHING if spectrum.times is None else spectrum.times
        shares = _find(spectrum.scores, bands, times, steps, *self._constants)
        if steps == 1 and spectrum.background is not None:
            _drop_rattles(bands, shares, self._points, self._chances, *spectrum.background)
        return shares


class Peak(NamedTuple):
    """A `PEAK` with the spectrum behind it, for work outside the loop."""

    point: Floats
    sigma: float
    chance: float
    spectrum: SpatialSpectrum
    shares: Floats  # (row,) what each row gave it


def find_peaks(grid: Grid, spectrum: SpatialSpectrum, errors: ErrorModel, steps: int) -> list[Peak]:
    """The peaks of spectrum gathered over `steps`, strongest first."""
    peaks = np.zeros(MAX_PEAKS, PEAK)
    return [
        Peak(peak["point"], peak["sigma"], peak["chance"], spectrum, shares)
        for shares, peak in zip(
            PeakFinder(grid, errors, peaks)(spectrum, steps), peaks, strict=False
        )
    ]


def describe_peaks(
    grid: Grid, spectrum: SpatialSpectrum, steps: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each peak's point, its `TRAITS`, its share of each row, and its signature."""
    bands, times = (_NOTHING if rows is None else rows for rows in (spectrum.bands, spectrum.times))
    return _describe(
        spectrum.scores, bands, times, steps, grid.points, grid.neighbours, _facts(grid)
    )


def _facts(grid: Grid) -> Floats:
    return np.array([grid.spacing, grid.aperture_m, grid.mic_count, grid.kind])


@kernel
def _find(
    scores: Floats,
    bands: Ints,
    times: Ints,
    steps: int,
    points: Floats,
    neighbours: Ints,
    facts: Floats,
    first: Floats,
    second: Floats,
    third: Floats,
    peaks: Records,
) -> Floats:
    found, traits, shares, signatures = _describe(
        scores, bands, times, steps, points, neighbours, facts
    )
    for peak in peaks:
        peak.chance = 0
    for rank in range(len(found)):
        peak = peaks[rank]
        peak.chance, peak.sigma, stretch = judge(traits[rank], first, second, third)
        peak.has_signature = bands.size > 0
        for axis in range(3):
            peak.point[axis] = found[rank, axis] * stretch
        for cell in range(_CELLS):
            peak.signature[cell] = signatures[rank, cell]
    return shares


@kernel
def _describe(
    scores: Floats,
    bands: Ints,
    times: Ints,
    steps: int,
    points: Floats,
    neighbours: Ints,
    facts: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    spacing, aperture_m, mic_count, kind = facts[0], facts[1], facts[2], facts[3]
    rows, size = scores.shape
    found, traits = np.zeros((MAX_PEAKS, 3)), np.zeros((MAX_PEAKS, len(TRAITS)), np.float32)
    shares = np.zeros((MAX_PEAKS, rows), np.float32)
    signatures = np.zeros((MAX_PEAKS, _CELLS), np.float32)
    best_votes, left = _row_maxima(scores), np.ones(rows, np.float32)
    total, strongest, count = np.empty(size, np.float32), 0.0, 0
    while count < MAX_PEAKS:
        total[:] = 0
        for row in range(rows):
            weight = left[row]
            if weight > 0:
                for point in range(size):
                    total[point] += weight * scores[row, point]
        top, mean = _top_and_mean(total)
        height = total[top] - mean
        strongest = max(strongest, height)
        if not height > max(_WEAKEST * strongest, 1e-4 * mean, 1e-12):
            break
        sharpness = _refine(total, points, neighbours, top, spacing, found[count])
        on_offer, support, squares, weighted_band = 1e-20, 1e-20, 1e-30, 0.0
        for row in range(rows):
            fit = scores[row, top] / (best_votes[row] + np.float32(1e-20))
            shares[count, row] = left[row] * scores[row, top] * fit
            support, squares = support + shares[count, row], squares + shares[count, row] ** 2
            on_offer += left[row] * best_votes[row]
            left[row] *= max(np.float32(0), np.float32(1) - np.float32(1.5) * fit)
            if bands.size:
                step = (times[row] - 1) // STEP_SAMPLES if times.size else 0
                cell = (bands[row] // 2 + _CELLS_A_STEP * step) % _CELLS
                signatures[count, cell] += shares[count, row]
                weighted_band += shares[count, row] * bands[row]
        for cell in range(_CELLS):
            signatures[count, cell] = np.sqrt(signatures[count, cell] / np.float32(support))
        nearest = 2.0
        for other in range(count):
            nearest = min(nearest, distance(found[other], found[count]))
        radius = distance(found[count], _CENTRE) * (kind != Kind.PLACE.value)
        near_skew, wide_skew = _skews(total, mean, points, found[count], radius)
        values = (
            np.log(np.float64(height)),
            np.float64(height / total[top]),
            np.log(sharpness / height + 1),
            np.float64(height / strongest),
            radius,
            near_skew,
            np.log(1 + support**2 / squares),
            np.float64(total[top] / on_offer),
            float(count),
            min(nearest, 1.0),
            weighted_band / support / 32,
            wide_skew,
            np.log(aperture_m),
            np.log(mic_count),
            1.0 * (kind == Kind.LINE.value),
            np.log(min(steps, 16)),
        )
        for trait in range(len(TRAITS)):
            traits[count, trait] = values[trait]
        count += 1
    return found[:count], traits[:count], shares[:count], signatures[:count]


@kernel
def _row_maxima(scores: Floats) -> Floats:
    # Floats that are not negative sort as their bits do, and a maximum of integers vectorizes.
    bits, maxima = scores.view(np.int32), np.zeros(len(scores), np.int32)
    for row in range(len(scores)):
        largest = np.int32(0)
        for point in range(scores.shape[1]):
            largest = max(largest, bits[row, point])
        maxima[row] = largest
    return maxima.view(np.float32)


@kernel
def _top_and_mean(total: Floats) -> tuple[int, float]:
    largest, summed, top = _row_maxima(total.reshape(1, -1))[0], np.float32(0), 0
    for point in range(total.size):
        summed += total[point]
    while total[top] < largest and top < total.size - 1:
        top += 1
    return top, float(summed / total.size)


@kernel
def _refine(
    total: Floats, points: Floats, neighbours: Ints, top: int, spacing: float, out: Floats
) -> float:
    """Put the top of a parabola along each axis in `out`; return the greatest curvature."""
    sharpness = 0.0
    for axis in range(3):
        out[axis] = points[top, axis]
        before, after = neighbours[top, axis]
        if before >= 0 and after >= 0:
            bend = 2 * np.float64(total[top]) - total[before] - total[after]
            out[axis] += 0.5 * spacing * (total[after] - total[before]) / (bend + 1e-20)
            sharpness = max(sharpness, bend / spacing**2)
    return sharpness


@kernel
def _skews(
    total: Floats, mean: float, points: Floats, peak: Floats, radius: float
) -> tuple[float, float]:
    """How far the scores near a peak, and further out, lean away from broadside."""
    near = wide = 0.0
    near_mass = wide_mass = 1e-20
    for point in range(len(points)):
        if total[point] > mean:
            x, y, z = (
                points[point, 0] - peak[0],
                points[point, 1] - peak[1],
                points[point, 2] - peak[2],
            )
            squared, mass = x * x + y * y + z * z, total[point] - mean
            outward = (x * peak[0] + y * peak[1] + z * peak[2]) * (radius > 0) / (radius + 0.1)
            share = mass * max(0.0, 1 - squared / 0.15**2)
            near, near_mass = near + share * outward, near_mass + share
            share = mass * max(0.0, 1 - squared / 0.5**2)
            wide, wide_mass = wide + share * outward, wide_mass + share
    return 50 * near / near_mass, 20 * wide / wide_mass


@kernel
def _drop_rattles(
    bands: Ints,
    shares: Floats,
    points: Floats,
    chances: Floats,
    covariance: Floats,
    mean_power: Floats,
    steps: Ints,
    wavenumbers: Floats,
    offsets_m: Floats,
    at_floor: Floats,
) -> None:
    for peak in range(len(shares)):
        if chances[peak] > _WORTH_DOUBTING:
            quiet = 0.0
            for row in range(bands.size):
                quiet += shares[peak, row] * (at_floor[bands[row]] - 0.5)
            if quiet > 0:
                point = points[peak].copy()
                share = steadiness(covariance, mean_power, steps, wavenumbers, offsets_m, point)
                chances[peak] *= share <= STEADY_SHARE
