"""The floor plan that a room's own network draws on, and the frames that it hears."""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import Grid, place_grid

FRAME = 256  # samples, without overlap
BINS = FRAME // 2  # the positive frequencies: DC is left out


@dataclass(frozen=True)
class PlaceMap:
    """A level (y, x) image in the rig's frame. `corner` is the centre of its first cell."""

    corner: tuple[float, float, float]
    rows: int
    columns: int
    cell_m: float

    def cells(self) -> Floats:
        """(row, column, 3): the centre of each cell."""
        y, x = np.indices((self.rows, self.columns)) * self.cell_m
        return np.asarray(np.stack([x, y, 0 * x], axis=-1) + self.corner)

    def grid(self, mics: Floats) -> Grid:
        """The cells as the points that a method scores."""
        return place_grid(np.array(self.corner), self.rows, self.columns, self.cell_m, mics)
