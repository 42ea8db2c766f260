"""Where the sources and the rig's beams are, as each microphone's lead on its subarray's centre."""

import math

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M, Kind
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.pose import Pose


class Steering:
    """Leads are (mic,) metres of path, for all of `Rig.mics`. It stands as long as its layout."""

    def __init__(self, layout: Layout) -> None:
        rig, self.layout = layout.rig, layout
        self._centres, self._subarrays = np.empty_like(rig.mics), np.zeros(len(rig.mics), np.int64)
        for index, subarray in enumerate(rig.subarrays):
            self._centres[subarray.rows] = subarray.mics.mean(axis=0)
            self._subarrays[subarray.rows] = index % len(layout.grids)  # one may serve them all
        self._offsets = rig.mics - self._centres
        axes = np.array([grid.axes * (grid.acuity > 0)[:, None] for grid in layout.grids])
        self._along_axes = np.einsum("mab,mb->ma", axes[self._subarrays], self._offsets)
        self.beams = [self._offsets @ beam.direction for beam in rig.beams]
        self._reach_m = np.linalg.norm(self._offsets, axis=1).max()

    def leads(self, doas: Floats, position: list[float] | None, pose: Pose | None) -> Floats:
        """From a track's DOAs, or for subarrays that have none from its position, or else NaN."""
        grid = self.layout.grids[0]
        if grid.kind == Kind.PLACE:
            return self._towards(grid.origin + PLACE_SCALE_M * doas[0] * (grid.acuity > 0))
        leads: Floats = np.add.reduce(self._along_axes * doas.take(self._subarrays, 0), 1)
        if position is not None and len(doas) > 1 and np.isnan(leads).any():
            return np.where(np.isnan(leads), self._towards(_in_rig_frame(position, pose)), leads)
        return leads

    def sine_between(self, leads: Floats, others: Floats) -> float:
        """About that of the angle between two directions, as far as the rig can tell it."""
        return float(np.fmax.reduce(np.abs(leads - others)) / self._reach_m)

    def _towards(self, place: Floats) -> Floats:
        rays = place - self._centres
        return np.asarray((rays * self._offsets).sum(1) / (np.linalg.norm(rays, axis=1) + 1e-9))


def _in_rig_frame(position: list[float], pose: Pose | None) -> Floats:
    if pose is None:
        return np.array(position)
    x, y = position[0] - pose.x, position[1] - pose.y
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return np.array([cos * x + sin * y, cos * y - sin * x, position[2]])
