"""A source as users see it."""

import math
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.fix import Fix
from hearwhere.edge.tracking.looks import AXES, KIND, ORIGIN, PLACE, POINT, PRECISION
from hearwhere.edge.tracking.poses import STILL, Pose

MAX_SOURCES = 4
_WHOLE_SIDE_DEG = 150.0


@dataclass(slots=True)
class Source:
    """One entry of a line's `sources`; docs/localize.md describes the fields."""

    id: int
    active: bool
    confidence: float
    azimuth_deg: float
    azimuth_std_deg: float
    mirror_deg: float | None
    elevation_deg: float | None
    position: list[float] | None
    covariance: list[list[float]] | None
    bearings: dict[str, float]


def is_masked(rig: Rig, fix: Fix) -> bool:
    """Whether the rig file says to ignore this direction.

    A line cannot tell a masked fan from its mirror image, so a mask hides both. Only a mask over
    most of one side says that sources are on the other.
    """
    for start, end in rig.masks_deg:
        width = (end - start) % 360
        if _in(fix.azimuth, start, width):
            return fix.mirror is None or width < _WHOLE_SIDE_DEG or _in(fix.mirror, start, width)
        if fix.mirror is not None and width < _WHOLE_SIDE_DEG and _in(fix.mirror, start, width):
            return True
    return False


def _in(azimuth: float, start_deg: float, width_deg: float) -> bool:
    return (math.degrees(azimuth) - start_deg) % 360 <= width_deg


def describe(
    rig: Rig, fix: Fix, looks_by_array: dict[int, list[Floats]], pose: Pose = STILL
) -> Source:
    """The source at `fix`, with id 1 and full confidence. The looks give each array's bearing."""
    azimuth, mirror = fix.azimuth, fix.mirror
    if mirror is not None and any(_in(azimuth, a, (b - a) % 360) for a, b in rig.masks_deg):
        azimuth, mirror = mirror, azimuth
    position = covariance = None
    if fix.covariance is not None:
        position = [round(value, 3) for value in pose.to_fixed(fix.mean).tolist()]
        covariance = pose.covariance_to_fixed(fix.covariance, fix.mean).round(7).tolist()
    bearings = {}
    for index, looks in sorted(looks_by_array.items()):
        array = rig.arrays[index]
        if len(rig.arrays) == 1 and abs(array.centre[0]) + abs(array.centre[1]) < 1e-3:
            bearings[array.name] = _degrees(azimuth)
        else:
            bearings[array.name] = _degrees(_own_azimuth(np.array(looks), array.centre, fix.mean))
    return Source(
        id=1,
        active=True,
        confidence=1.0,
        azimuth_deg=_degrees(azimuth + pose.yaw),
        azimuth_std_deg=round(math.degrees(math.hypot(fix.azimuth_std, pose.yaw_std)), 2),
        mirror_deg=None if mirror is None else _degrees(mirror + pose.yaw),
        elevation_deg=round(math.degrees(fix.elevation), 2) if rig.sees_elevation else None,
        position=position,
        covariance=covariance,
        bearings=bearings,
    )


def _degrees(azimuth: float) -> float:
    return round(180 - (180 - math.degrees(azimuth)) % 360, 2)


@kernel
def _own_azimuth(looks: Floats, centre: Floats, place: Floats) -> float:
    """The azimuth from `centre` that best fits an array's own looks, at `place`'s range and height.

    Gauss-Newton from `place`'s azimuth, which also picks a line's side.
    """
    level = np.hypot(place[0] - centre[0], place[1] - centre[1])
    azimuth = np.arctan2(place[1] - centre[1], place[0] - centre[0])
    for _ in range(4):
        x, y = level * np.cos(azimuth), level * np.sin(azimuth)
        pull = stiffness = 0.0
        for look in looks:
            if look[KIND] == PLACE:
                return float(azimuth)
            dx, dy = centre[0] + x - look[ORIGIN], centre[1] + y - look[ORIGIN + 1]
            dz = place[2] - look[ORIGIN + 2]
            distance = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-9
            for axis in range(3):
                a, b, c = look[AXES + 3 * axis : AXES + 3 * axis + 3]
                weight, slope = look[PRECISION + axis] ** 2, (b * x - a * y) / distance
                pull += (
                    weight * slope * (look[POINT + axis] - (a * dx + b * dy + c * dz) / distance)
                )
                stiffness += weight * (slope * slope + 0.02)  # damped, for end-fire
        azimuth += pull / stiffness
    return float(azimuth)
