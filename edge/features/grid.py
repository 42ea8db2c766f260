"""The candidates that a method scores: directions from an array, or places on the floor plan."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.shape import distances, principal_axes

# Coordinates of a place are metres over this, which makes them as large as a direction's.
PLACE_SCALE_M = 4.0


class Kind(IntEnum):
    """What a grid can observe."""

    PLACE = 0
    LINE = 1
    FLAT = 2
    SOLID = 3


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice in the coordinates that an array observes.

    A line observes only the component of a unit direction along itself, and a flat board the two
    components in its plane. Errors are about uniform in those, at end-fire too.
    """

    kind: Kind
    origin: Floats  # (3,) in the rig's frame
    axes: Floats  # (3, 3), rows in the rig's frame; a flat board's last is its front
    acuity: Floats  # (3,) precision along each axis over the first's; 0 where unobserved
    points: Floats  # (point, 3) along `axes`
    neighbours: Ints  # (point, axis, 2): the points before and after, or -1
    spacing: float
    aperture_m: float
    mic_count: int

    def coordinates(self, positions: Floats) -> Floats:
        """Where sources at `positions` (..., 3) in the rig's frame fall on this grid."""
        offsets = (positions - self.origin) @ self.axes.T
        if self.kind == Kind.PLACE:
            return offsets * (self.acuity > 0) / PLACE_SCALE_M
        lengths = np.linalg.norm(offsets, axis=-1, keepdims=True)
        return np.asarray(offsets * (self.acuity > 0) / np.maximum(lengths, 1e-9))

    def leads_m(self, mics: Floats, points: Floats | None = None) -> Floats:
        """(mic, point): how much shorter each direction's path is to a mic than to the origin."""
        return (mics - self.origin) @ self.axes.T @ (self.points if points is None else points).T


def direction_grid(mics: Floats, facing: Floats | None = None) -> Grid:
    """Directions for microphones (mic, 3) in the rig's frame; `facing` holds the array's axes."""
    axes, spreads = principal_axes(mics, np.eye(3) if facing is None else facing)
    kind = Kind(int(np.count_nonzero(spreads)))
    aperture = float(distances(mics).max())
    finest, coarsest, metres = {
        Kind.LINE: (0.004, 0.034, 0.0027),
        Kind.FLAT: (0.05, 0.1, 0.0064),
        Kind.SOLID: (0.12, 0.16, 0.012),
    }[kind]
    spacing = float(np.clip(metres / aperture, finest, coarsest))
    # Past the unit sphere too, so that a peak at end-fire has a neighbour on each side.
    outer = 1 + max(1.01 * spacing, 0.05)
    reach = int(outer / spacing)
    count = 2 * reach + 1
    if kind == Kind.LINE:  # loops over a multiple of 16 have no slow remainder
        count = 16 * math.ceil(count / 16)
        spacing *= 2 * reach / (count - 1)
    lattice = _lattice([count if spread else 1 for spread in spreads])
    points = (lattice - lattice.max(axis=0) / 2) * spacing
    radii = np.linalg.norm(points, axis=1)
    keep = (radii <= outer) & (radii >= (1 - spacing if kind == Kind.SOLID else 0))
    return Grid(
        kind=kind,
        origin=mics.mean(axis=0),
        axes=axes,
        acuity=spreads / spreads[0],
        points=points[keep],
        neighbours=_neighbours(lattice[keep]),
        spacing=spacing,
        aperture_m=aperture,
        mic_count=len(mics),
    )


def place_grid(corner: Floats, rows: int, columns: int, cell_m: float, mics: Floats) -> Grid:
    """Places in a level plane, in the order of a flattened (y, x) image that starts at `corner`."""
    lattice = _lattice([rows, columns, 1])[:, [1, 0, 2]]
    return Grid(
        kind=Kind.PLACE,
        origin=np.asarray(corner, dtype=np.float64),
        axes=np.eye(3),
        acuity=np.array([1.0, 1.0, 0.0]),
        points=np.ascontiguousarray(lattice * cell_m / PLACE_SCALE_M),
        neighbours=_neighbours(lattice),
        spacing=cell_m / PLACE_SCALE_M,
        aperture_m=float(distances(mics).max()),
        mic_count=len(mics),
    )


def _lattice(counts: list[int]) -> Ints:
    return np.indices(counts).reshape(3, -1).T


def _neighbours(lattice: Ints) -> Ints:
    index = np.full(lattice.max(axis=0) + 3, -1, dtype=np.int32)
    index[tuple(lattice.T + 1)] = np.arange(len(lattice))
    moves = np.eye(3, dtype=int)[:, None] * np.array([-1, 1])[:, None]
    moved = lattice[:, None, None] + 1 + moves
    return np.ascontiguousarray(index[moved[..., 0], moved[..., 1], moved[..., 2]])
