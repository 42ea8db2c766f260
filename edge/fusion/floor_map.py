"""The arrays' scores laid on one plan of the rig's area, for people to look at."""

from collections.abc import Sequence

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import Grid, Kind
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.rig.model import Rig

_CELLS = 160


def plan_extent(rig: Rig) -> tuple[float, float, float, float]:
    """Low and high x, then y: the area, or four metres around the microphones."""
    low, high = rig.mics.min(axis=0) - 4, rig.mics.max(axis=0) + 4
    return (*(rig.area_x or (low[0], high[0])), *(rig.area_y or (low[1], high[1])))


def floor_map(rig: Rig, grids: Sequence[Grid], spectra: dict[int, SpatialSpectrum]) -> Floats:
    """(y, x) at mouth height, from 0 to 1: the mean of each subarray's scores, scaled alike."""
    west, east, south, north = plan_extent(rig)
    xs, ys = np.meshgrid(np.linspace(west, east, _CELLS), np.linspace(south, north, _CELLS))
    places = np.stack([xs, ys, np.full_like(xs, np.mean(rig.talker_heights))], axis=-1)
    total = np.zeros((_CELLS, _CELLS))
    for subarray, own in spectra.items():
        grid, scores = grids[subarray], own.scores.sum(axis=0)
        scores = (scores - scores.min()) / (np.ptp(scores) + 1e-20)
        points = grid.coordinates(places)
        if grid.kind == Kind.LINE:
            total += np.interp(points[..., 0], grid.points[:, 0], scores)
        else:
            squares = (grid.points**2).sum(axis=1)
            total += [scores[(squares - 2 * row @ grid.points.T).argmin(axis=1)] for row in points]
    return total / max(len(spectra), 1)
