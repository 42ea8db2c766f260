"""A source as users see it."""

from dataclasses import dataclass
from math import isnan

import numpy as np

from hearwhere.edge.conventions import Floats, Record
from hearwhere.edge.fusion.fix import Fix
from hearwhere.edge.fusion.measurements import ARRAY, AXES, KIND, ORIGIN, PLACE, POINT, PRECISION
from hearwhere.edge.fusion.pose import STILL, Pose
from hearwhere.edge.jit import exact_kernel, kernel
from hearwhere.edge.rig.model import Rig

MAX_SOURCES = 4
_WHOLE_SIDE_DEG = 150.0
_BEARINGS = 10  # the numbers before them


@dataclass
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
    speech: float | None
    level_db: float
    silent_s: float


class Describer:
    """Turns one rig's fixes into sources, by way of numbers that can be kept for later steps."""

    def __init__(self, rig: Rig) -> None:
        self._names, self._sees_elevation = [array.name for array in rig.arrays], rig.sees_elevation
        self._centres = np.array([array.centre for array in rig.arrays])
        self._masks_deg = np.array(rig.masks_deg, np.float64).reshape(-1, 2)

    def numbers(self, fix: Fix, measurements: Floats, pose: Pose = STILL) -> list[float]:
        """Empty if the rig masks that direction. The measurements give each array's bearing."""
        found = _numbers(fix.summary, measurements, self._centres, self._masks_deg, *pose)
        return found.tolist()  # type: ignore[no-any-return]

    def source(
        self, id_: int, active: bool, confidence: float, numbers: list[float], sound: list[float]
    ) -> Source:
        """A new object, which its taker may change. `sound` is the last three fields, or NaN."""
        speech, level_db, silent_s = sound
        azimuth, deviation, mirror, elevation, x, y, z, xx, xy, yy, *bearings = numbers
        return Source(
            id_,
            active,
            confidence,
            azimuth,
            deviation,
            None if isnan(mirror) else mirror,
            elevation if self._sees_elevation else None,
            None if isnan(x) else [x, y, z],
            None if isnan(x) else [[xx, xy], [xy, yy]],
            {name: own for name, own in zip(self._names, bearings) if not isnan(own)},  # noqa: B905
            None if isnan(speech) else speech,
            level_db,
            silent_s,
        )


@kernel
def _numbers(
    fix: Record,
    measurements: Floats,
    centres: Floats,
    masks_deg: Floats,
    x: float,
    y: float,
    yaw: float,
    yaw_std: float,
    place_std: float,
) -> Floats:
    azimuth, mirror = _unmasked(fix.azimuth, fix.mirror, masks_deg)
    if np.isnan(azimuth):
        return np.empty(0)
    out = np.full(_BEARINGS + len(centres), np.nan)
    out[0], out[2] = _degrees(azimuth + yaw), _degrees(mirror + yaw)
    out[1] = rounded(np.degrees(np.hypot(fix.azimuth_std, yaw_std)), 1e2)
    out[3] = rounded(np.degrees(fix.elevation), 1e2)
    if fix.located:
        cos, sin, ahead, left = np.cos(yaw), np.sin(yaw), fix.mean[0], fix.mean[1]
        out[4] = rounded(x + cos * ahead - sin * left, 1e3)
        out[5] = rounded(y + sin * ahead + cos * left, 1e3)
        out[6] = rounded(fix.mean[2], 1e3)
        xx = fix.covariance[0] + (yaw_std * left) ** 2 + place_std**2
        xy = fix.covariance[1] - yaw_std**2 * ahead * left
        yy = fix.covariance[2] + (yaw_std * ahead) ** 2 + place_std**2
        out[7] = rounded(cos * cos * xx - 2 * cos * sin * xy + sin * sin * yy, 1e7)
        out[8] = rounded(cos * sin * (xx - yy) + (cos * cos - sin * sin) * xy, 1e7)
        out[9] = rounded(sin * sin * xx + 2 * cos * sin * xy + cos * cos * yy, 1e7)
    if len(centres) == 1 and abs(centres[0, 0]) + abs(centres[0, 1]) < 1e-3:
        out[_BEARINGS] = _degrees(azimuth) if len(measurements) else np.nan
    else:
        for array in range(len(centres)):
            out[_BEARINGS + array] = _degrees(
                _own_azimuth(measurements, array, centres[array], fix.mean)
            )
    return out


@kernel
def _unmasked(azimuth: float, mirror: float, masks_deg: Floats) -> tuple[float, float]:
    """The azimuth to report, or NaN, and its mirror.

    A line cannot tell a masked fan from its mirror image, so a mask hides both. Only a mask over
    most of one side says that sources are on the other.
    """
    for mask in masks_deg:
        start, width = mask[0], (mask[1] - mask[0]) % 360
        hides_mirror = (np.degrees(mirror) - start) % 360 <= width
        if (np.degrees(azimuth) - start) % 360 <= width:
            if np.isnan(mirror) or width < _WHOLE_SIDE_DEG or hides_mirror:
                return np.nan, mirror
            return mirror, azimuth
        if hides_mirror and width < _WHOLE_SIDE_DEG:
            return np.nan, mirror
    return azimuth, mirror


@exact_kernel
def rounded(value: float, scale: float) -> float:
    return float(np.rint(value * scale) / scale + 0.0)


@kernel
def _degrees(azimuth: float) -> float:
    return rounded(180 - (180 - np.degrees(azimuth)) % 360, 1e2)


@kernel
def _own_azimuth(measurements: Floats, array: int, centre: Floats, place: Floats) -> float:
    """The azimuth from `centre` that best fits an array's own DOAs, at `place`'s range and height.

    Gauss-Newton from `place`'s azimuth, which also picks a line's side. NaN if it has no DOA.
    """
    level = np.hypot(place[0] - centre[0], place[1] - centre[1])
    azimuth = np.arctan2(place[1] - centre[1], place[0] - centre[0])
    for _ in range(4):
        x, y = level * np.cos(azimuth), level * np.sin(azimuth)
        pull = stiffness = 0.0
        for measurement in measurements:
            if measurement[KIND] == PLACE:  # which speaks for every array
                return float(azimuth)
            dx, dy = centre[0] + x - measurement[ORIGIN], centre[1] + y - measurement[ORIGIN + 1]
            dz = place[2] - measurement[ORIGIN + 2]
            distance = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-9
            for axis in range(3 * (measurement[ARRAY] == array)):
                a, b, c = measurement[AXES + 3 * axis : AXES + 3 * axis + 3]
                weight, slope = measurement[PRECISION + axis] ** 2, (b * x - a * y) / distance
                innovation = measurement[POINT + axis] - (a * dx + b * dy + c * dz) / distance
                pull += weight * slope * innovation
                stiffness += weight * (slope * slope + 0.02)  # damped, for end-fire
        azimuth += pull / stiffness
    return float(azimuth)
