"""Any number of points for a picture, in bounded memory."""

from array import array

import numpy as np

from hearwhere.edge.conventions import Floats

X, Y, TRACK, WHEN, COLUMNS = range(5)
_BATCH = 60_000
_CELLS = np.array([900, 400])  # finer than the dots that are drawn


class Dots:
    """Once there are many, only the first in each cell stays, so a lone clap in a day shows."""

    def __init__(self) -> None:
        self.thinned = False
        self._kept: Floats = np.zeros((0, COLUMNS))
        self._new = array("d")

    def __bool__(self) -> bool:
        return self.thinned or bool(self._new)

    def add(self, x: float, y: float, track: int, when: float) -> None:
        """Take a point of a track, at a place on the time axis."""
        self._new.extend((x, y, track, when))
        if len(self._new) >= _BATCH * COLUMNS:
            self._kept, self._new, self.thinned = _thin(self._all()), array("d"), True

    def rows(self) -> Floats:
        """(point, column), in the order given."""
        return _thin(self._all()) if self.thinned else self._all()

    def _all(self) -> Floats:
        return np.vstack([self._kept, np.array(self._new).reshape(-1, COLUMNS)])


def _thin(rows: Floats) -> Floats:
    """Cells are powers of two, so that each pass's hold those of the passes before."""
    points = rows[:, :TRACK]
    size = 2 ** np.ceil(np.log2(np.maximum(np.ptp(points, axis=0), 1e-3) / _CELLS / 2))
    cells = np.floor(points / size)
    cells -= cells.min(axis=0)
    first = np.unique(cells[:, X] * 4 * _CELLS[Y] + cells[:, Y], return_index=True)[1]
    return rows[np.sort(first)]
