"""Any number of points for a picture, in bounded memory."""

from array import array

import numpy as np

from hearwhere.edge.conventions import Floats, Ints

X, Y, TRACK, WHEN, COUNT, COLUMNS = range(6)
_BATCH = 60_000
_MOST_CELLS = 400  # along each axis


class Dots:
    """Once there are many, the first in each cell stands for all, so a lone clap still shows."""

    def __init__(self, least_cell: float) -> None:
        self.merged, self._least_cell = False, least_cell
        self._kept: Floats = np.zeros((0, COLUMNS))
        self._new = array("d")

    def __bool__(self) -> bool:
        return self.merged or bool(self._new)

    def add(self, x: float, y: float, track: int, when: float) -> None:
        """Take a point of a track, at a place on the time axis."""
        self._new.extend((x, y, track, when, 1))
        if len(self._new) >= _BATCH * COLUMNS:
            rows = self.rows()
            cells = _cells(rows, self._least_cell)[0]
            keys = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
            _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
            counts, self._kept = np.bincount(groups, rows[:, COUNT]), rows[first]
            self._kept[:, COUNT] = counts
            self._new, self.merged = array("d"), True

    def rows(self) -> Floats:
        """(point, column): in the order given, unless they were merged."""
        return np.vstack([self._kept, np.array(self._new).reshape(-1, COLUMNS)])

    def density(self) -> tuple[Floats, Floats, Floats]:
        """The number of points in each cell (x, y), and the lowest and highest corner."""
        rows = self.rows()
        cells, low, size = _cells(rows, self._least_cell)
        counts = np.zeros(cells.max(axis=0) + 1)
        np.add.at(counts, tuple(cells.T), rows[:, COUNT])
        return counts, low, low + size * counts.shape


def _cells(rows: Floats, least: float) -> tuple[Ints, Floats, Floats]:
    """Their sizes are powers of two, so that each holds whole cells of the passes before."""
    points = rows[:, :TRACK]
    size = 2 ** np.ceil(np.log2(np.maximum(np.ptp(points, axis=0) / _MOST_CELLS, least)))
    cells = np.floor(points / size)
    first = cells.min(axis=0)
    return (cells - first).astype(np.int64), first * size, size
