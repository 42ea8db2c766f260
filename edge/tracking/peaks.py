"""From one listener's votes to the few points that they support."""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Floats, Ints
from hearwhere.edge.features.grid import Grid, Kind
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import Votes
from hearwhere.edge.methods.error_model import TRAITS, ErrorModel

MAX_PEAKS = 4
_CELLS, _CELLS_A_STEP = 512, 32
_WEAKEST = 0.06  # of the strongest peak's height
_NOTHING = np.zeros(0, np.int64)


@dataclass(frozen=True, slots=True, eq=False)
class Peak:
    """One listener's measurement of one source."""

    sensor: int  # which listener
    point: Floats  # (3,) in its grid's coordinates
    sigma: float
    chance: float  # that it is a source, and not an echo or noise
    signature: Floats  # unit vector: where in time and frequency its votes lay; 0 if unknown
    votes: Votes
    shares: Floats  # (row,) what each row gave it


def find_peaks(
    sensor: int, grid: Grid, votes: Votes, errors: ErrorModel, steps: int = 1
) -> list[Peak]:
    """The peaks of votes gathered over `steps`, strongest first."""
    if len(votes.scores) == 0:
        return []
    points, traits, shares, signatures = describe_peaks(grid, votes, steps)
    return [
        Peak(sensor, points[n] * stretch, sigma, chance, signatures[n], votes, shares[n])
        for n, (chance, sigma, stretch) in enumerate(errors.judge(traits).tolist())
    ]


def describe_peaks(grid: Grid, votes: Votes, steps: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Each peak's point, its `TRAITS`, its share of each row, and its signature."""
    return _describe(
        votes.scores,
        _NOTHING if votes.bands is None else votes.bands,
        _NOTHING if votes.times is None else votes.times,
        grid.points,
        grid.neighbours,
        (grid.spacing, grid.aperture_m, float(grid.mic_count), float(steps)),
        int(grid.kind),
    )


@kernel
def _describe(
    scores: Floats,
    bands: Ints,
    times: Ints,
    points: Floats,
    neighbours: Ints,
    facts: tuple[float, float, float, float],
    kind: int,
) -> tuple[Floats, Floats, Floats, Floats]:
    spacing, aperture_m, mic_count, steps = facts
    rows, size = scores.shape
    found, traits = np.zeros((MAX_PEAKS, 3)), np.zeros((MAX_PEAKS, len(TRAITS)), np.float32)
    shares = np.zeros((MAX_PEAKS, rows), np.float32)
    signatures = np.zeros((MAX_PEAKS, _CELLS), np.float32)
    best_votes, left = _row_maxima(scores), np.ones(rows, np.float32)
    total, strongest, count = np.empty(size, np.float32), 0.0, 0
    while count < MAX_PEAKS:
        total[:] = 0
        for row in range(rows):
            if left[row] > 0:
                for point in range(size):
                    total[point] += left[row] * scores[row, point]
        top, mean = int(np.argmax(total)), total.sum() / size
        height = total[top] - mean
        strongest = max(strongest, height)
        if not height > max(_WEAKEST * strongest, 1e-4 * mean, 1e-12):
            break
        sharpness = _refine(total, points, neighbours, top, spacing, found[count])
        on_offer, weighted_band = 1e-20, 0.0
        for row in range(rows):
            fit = scores[row, top] / (best_votes[row] + np.float32(1e-20))
            shares[count, row] = left[row] * scores[row, top] * fit
            on_offer += left[row] * best_votes[row]
            left[row] *= max(np.float32(0), np.float32(1) - np.float32(1.5) * fit)
            if bands.size:
                step = (times[row] - 1) // STEP_SAMPLES if times.size else 0
                cell = (bands[row] // 2 + _CELLS_A_STEP * step) % _CELLS
                signatures[count, cell] += shares[count, row]
                weighted_band += shares[count, row] * bands[row]
        _to_unit_amplitudes(signatures[count])
        support = np.float64(shares[count].sum()) + 1e-20
        nearest = 2.0
        for other in range(count):
            nearest = min(nearest, np.sqrt(np.sum((found[other] - found[count]) ** 2)))
        radius = np.sqrt(np.sum(found[count] ** 2)) * (kind != Kind.PLACE.value)
        near_skew, wide_skew = _skews(total, mean, points, found[count], radius)
        values = (
            np.log(np.float64(height)),
            np.float64(height / total[top]),
            np.log(sharpness / height + 1),
            np.float64(height / strongest),
            radius,
            near_skew,
            np.log(1 + support**2 / (np.sum(shares[count] ** 2) + 1e-30)),
            np.float64(total[top] / on_offer),
            float(count),
            min(nearest, 1.0),
            weighted_band / support / 32,
            wide_skew,
            np.log(aperture_m),
            np.log(mic_count),
            1.0 * (kind == Kind.LINE.value),
            np.log(min(steps, 16.0)),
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
def _to_unit_amplitudes(powers: Floats) -> None:
    scale = np.float32(1) / (powers.sum() + np.float32(1e-30))
    for cell in range(powers.size):
        powers[cell] = np.sqrt(powers[cell] * scale)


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
