"""From one subarray's spectrum to the few points that it supports."""

from typing import Any, NamedTuple

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats, Ints, Records
from hearwhere.edge.features.background import NO_BACKGROUND, STEADY_SHARE, Steady, steadiness
from hearwhere.edge.features.grid import Grid, Kind
from hearwhere.edge.fusion.character import characterize
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.methods.error_model import TRAITS, ErrorModel, judge

MAX_PEAKS = 4
CELLS, _CELLS_A_STEP = 512, 32
_WORTH_DOUBTING = 0.25  # a peak's chance
_WEAKEST = 0.06  # of the strongest peak's height
_NOTHING, _CENTRE = np.zeros(0, np.int64), np.zeros(3)
_NO_VOICES, _NO_SPECTRA = np.zeros(0, np.float32), np.zeros((0, 0), np.complex64)
_NOTHING = np.zeros(0, np.int64)

# One subarray's measurement of one source.
PEAK = np.dtype(
    [
        ("point", "f8", 3),  # in its grid's coordinates
        ("sigma", "f8"),
        ("chance", "f8"),  # that it is a source, and not an echo or noise; 0 in an unused entry
        ("background", "f8"),  # the share of the steady background that comes from there
        ("voice", "f8"),  # the probability of that, or NaN if the method cannot tell
        ("bands", "f8"),  # how many support it, in effect, if it is known to be no voice
        ("faint", "f8"),  # the share of its support in bands that stay near the noise floor
        ("power", "f8"),  # its mean square at the microphones
        ("detection", "i4"),  # the peaks of one source share this number; -1 in those of none
        ("leads", "?"),  # it is the surest peak of its detection
    ],
    align=True,
)


class PeakFinder:
    """Fills `peaks`, which has `MAX_PEAKS` entries, with one subarray's strongest first.

    A peak's row of `signatures` is a unit vector that says where in time and frequency its support
    lay, or zeros if the method cannot tell.
    """

    def __init__(self, grid: Grid, errors: ErrorModel, peaks: Records, signatures: Floats) -> None:
        self._constants = grid.points, grid.neighbours, _facts(grid), *errors.layers
        self._outputs = peaks, signatures

    def __call__(self, spectrum: SpatialSpectrum, steps: int = 1) -> Floats:
        """What each row of a spectrum, gathered over `steps`, gave each peak: (peak, row)."""
        bands = _NOTHING if spectrum.bands is None else spectrum.bands
        times = _NOTHING if spectrum.times is None else spectrum.times
        steady = tuple(spectrum.background or NO_BACKGROUND)  # Numba takes it faster unnamed
        voices = _NO_VOICES if spectrum.voices is None else spectrum.voices
        spectra = _NO_SPECTRA if spectrum.spectra is None else spectrum.spectra
        heard = spectrum.scores, bands, times, voices, spectra, spectrum.power, steps
        arguments: tuple[Any, ...] = *heard, *self._constants, steady, *self._outputs
        return _find(*arguments)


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
    finder = PeakFinder(grid, errors, peaks, np.zeros((MAX_PEAKS, CELLS), np.float32))
    return [
        Peak(peak["point"], peak["sigma"], peak["chance"], spectrum, shares)
        for shares, peak in zip(finder(spectrum, steps), peaks, strict=False)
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
    voices: Floats,
    spectra: Complexes,
    power: float,
    steps: int,
    points: Floats,
    neighbours: Ints,
    facts: Floats,
    first: Floats,
    second: Floats,
    third: Floats,
    background: tuple[Any, ...],
    peaks: Records,
    signatures: Floats,
) -> Floats:
    found, traits, shares, cells = _describe(scores, bands, times, steps, points, neighbours, facts)
    steady = Steady(*background)
    for peak in peaks:
        peak.chance = peak.background = 0
    for rank in range(len(found)):
        peak = peaks[rank]
        peak.chance, peak.sigma, stretch = judge(traits[rank], first, second, third)
        for axis in range(3):
            peak.point[axis] = found[rank, axis] * stretch
        for cell in range(CELLS):
            signatures[rank, cell] = cells[rank, cell]
        peak.faint = _near_floor(shares[rank], bands, steady.at_floor)
        if peak.chance > _WORTH_DOUBTING:
            peak.background = steadiness(steady, peak.point[:])
            # A machine's ticks are onsets too, but most lie in bands that stay near the floor.
            if peak.background > STEADY_SHARE and steps == 1:
                peak.chance *= peak.faint <= 0.5
    characterize(peaks, shares, bands, voices, spectra, power)
    return shares


@kernel
def _near_floor(shares: Floats, bands: Ints, at_floor: Floats) -> float:
    near, total = 0.0, 1e-20
    for row in range(bands.size if at_floor.size else 0):
        near, total = near + shares[row] * at_floor[bands[row]], total + shares[row]
    return near / total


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
    signatures = np.zeros((MAX_PEAKS, CELLS), np.float32)
    best_scores, left = _row_maxima(scores), np.ones(rows, np.float32)
    total, strongest, count = np.empty(size, np.float32), 0.0, 0
    while count < MAX_PEAKS:
        total[:] = 0
        for row in range(rows):
            weight = left[row]
            if weight > 0:
                for point in range(size):
                    total[point] += weight * scores[row, point]
        top, mean = int(np.argmax(total)), float(total.sum() / size)
        height = total[top] - mean
        strongest = max(strongest, height)
        if not height > max(_WEAKEST * strongest, 1e-4 * mean, 1e-12):
            break
        sharpness = _refine(total, points, neighbours, top, spacing, found[count])
        on_offer, support, squares, weighted_band = 1e-20, 1e-20, 1e-30, 0.0
        for row in range(rows):
            fit = scores[row, top] / (best_scores[row] + np.float32(1e-20))
            shares[count, row] = left[row] * scores[row, top] * fit
            support, squares = support + shares[count, row], squares + shares[count, row] ** 2
            on_offer += left[row] * best_scores[row]
            left[row] *= max(np.float32(0), np.float32(1) - np.float32(1.5) * fit)
            if bands.size:
                step = (times[row] - 1) // STEP_SAMPLES if times.size else 0
                cell = (bands[row] // 2 + _CELLS_A_STEP * step) % CELLS
                signatures[count, cell] += shares[count, row]
                weighted_band += shares[count, row] * bands[row]
        for cell in range(CELLS):
            signatures[count, cell] = np.sqrt(signatures[count, cell] / np.float32(support))
        nearest = 2.0
        for other in range(count):
            nearest = min(nearest, float(np.linalg.norm(found[other] - found[count])))
        radius = float(np.linalg.norm(found[count])) * (kind != Kind.PLACE.value)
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
    """A running maximum does not vectorize, so each row's quarters are folded onto each other."""
    rows, size = scores.shape
    while size > 1:
        width = (size + 3) // 4
        last, folded = size - width, np.empty((rows, width), np.float32)
        # Unsigned indices need no check for wrapping round, which would stop the vectorizer too.
        second, third, fourth = np.uint64(last // 3), np.uint64(2 * last // 3), np.uint64(last)
        for row in range(rows):
            for n in range(np.uint64(width)):
                folded[row, n] = max(
                    max(scores[row, n], scores[row, second + n]),
                    max(scores[row, third + n], scores[row, fourth + n]),
                )
        scores, size = folded, width
    return scores.ravel()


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
