"""Telling headings that cannot be degrees, counter-clockwise, from poses alone.

A robot may reverse, or slide sideways, so a heading that is off the path proves nothing. The
evidence is that the same numbers follow the path closely once they are read another way.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.radians import plain_radians

PoseRow = tuple[float, float, float, float]  # t, x, y and yaw_deg

_LEG_M = 0.4  # long enough that a centimetre of noise hardly turns it
_OFF_PATH = math.radians(20)
_SECTOR = math.radians(15)
# A fit in few directions could be chance, so it must be closer, and fewer readings are tried.
_SLACK_A_SECTOR, _MOST_SLACK = math.radians(1.5), math.radians(15)
_BENT_SECTORS, _WINDING_SECTORS = 3, 6
_RESTING_POSES = 10
_SMOOTH_STEP = 0.6  # radians between poses

_IN_DEGREES = "Give degrees: multiply it by 57.2958."


def check_headings(poses: Sequence[PoseRow], repeated: bool = False) -> None:
    """Raise `InputError` where that is plain. A `repeated` check asks for more, against chance."""
    _, x, y, yaws = np.array(poses).T
    if (angle := _plain_angle(yaws, repeated)) is not None:
        degrees = plain_radians(angle)
        raise InputError(f"yaw_deg is {angle:g}, which is {degrees}° in radians. {_IN_DEGREES}")
    if _wraps_as_radians(yaws):
        raise InputError(f"yaw_deg wraps round by 2 pi, so it is in radians. {_IN_DEGREES}")
    path = x + 1j * y
    ends = _leg_ends(path.tolist())
    if len(ends) < 3:
        return
    slips = _slips(path, np.radians(yaws), ends)
    sectors = len(np.unique(np.round(np.angle(np.diff(path[ends])) / _SECTOR)))
    if repeated and sectors < _BENT_SECTORS:
        return
    winding = sectors >= _WINDING_SECTORS
    if not winding and (np.abs(yaws).max() > 2 * math.tau or (yaws == yaws.round(1)).all()):
        return
    readings = [(yaws, f"in radians. {_IN_DEGREES}")]
    if winding:
        readings += [
            (-yaws, "in radians and clockwise. Give degrees, counter-clockwise from +x."),
            (-np.radians(yaws), "clockwise, as a compass does. Give it counter-clockwise from +x."),
        ]
    slack = min(sectors * _SLACK_A_SECTOR, _MOST_SLACK)
    for headings, reading in readings:
        for offset in (0, math.pi / 2)[: 1 + winding]:
            if _explains(_slips(path, headings + offset, ends), slips, slack):
                raise InputError(f"yaw_deg contradicts the path, but follows it {reading}")


class HeadingWatch:
    """`check_headings` on the last minute of a stream of poses, every two seconds."""

    _EVERY_S, _KEPT, _CHECK_EVERY = 0.09, 600, 20

    def __init__(self) -> None:
        self._poses: deque[PoseRow] = deque(maxlen=self._KEPT)
        self._count = 0

    def add(self, time: float, x: float, y: float, yaw_deg: float) -> None:
        """Take a pose, and raise `InputError` if the headings are plainly wrong."""
        if self._poses and abs(time - self._poses[-1][0]) < self._EVERY_S:
            return
        self._poses.append((time, x, y, yaw_deg))
        self._count += 1
        if self._count % self._CHECK_EVERY == 0:
            check_headings(sorted(self._poses), repeated=True)


def _plain_angle(yaws: Floats, repeated: bool) -> float | None:
    """The largest heading, if it is a right angle in radians, or all are round angles."""
    angles = sorted(np.unique(yaws[yaws != 0]).tolist(), key=abs, reverse=True)
    # A robot that turns slowly passes through every number, but does not rest on these.
    if not angles or (repeated and (yaws == angles[0]).sum() < _RESTING_POSES):
        return None
    precise = plain_radians(angles[0], least_decimals=4)
    right_angle = precise is not None and precise % 90 == 0
    all_round = all(plain_radians(angle, 4 if repeated else 2) for angle in angles)
    return angles[0] if right_angle or all_round else None


def _wraps_as_radians(yaws: Floats) -> bool:
    """Whether a smooth turn leaps from one end of the range of radians to the other."""
    steps, centre = np.diff(yaws), 0 if yaws.min() < 0 else math.pi
    smooth = np.abs(_wrapped(steps, math.tau)) < _SMOOTH_STEP
    leaps = smooth & (np.abs(steps) > math.pi)
    in_range = np.abs(yaws - centre).max() < math.pi + 0.01
    return bool(in_range and leaps.any() and smooth.mean() > 0.9 and len(np.unique(yaws)) > 4)


def _leg_ends(path: list[complex]) -> Ints:
    """The poses that cut the path into legs of `_LEG_M`."""
    ends = [0]
    for index, place in enumerate(path):
        if abs(place - path[ends[-1]]) >= _LEG_M:
            ends.append(index)
    return np.array(ends)


def _slips(path: Floats, headings: Floats, ends: Ints) -> Floats:
    """For each leg, the angle between its motion and the robot's axis, forwards or backwards."""
    midway = headings[:-1] + _wrapped(np.diff(headings), math.tau) / 2
    moved = np.append(0, np.cumsum(np.diff(path) * np.exp(-1j * midway)))
    return np.abs(_wrapped(np.angle(np.diff(moved[ends])), math.pi))


def _explains(slips: Floats, slips_as_given: Floats, slack: float) -> bool:
    """Whether a reading fits nearly all legs, and nearly all that are off the path as given."""
    fits, off_path = slips < slack, slips_as_given > _OFF_PATH
    enough = off_path.sum() >= max(2, 0.1 * len(slips))
    return bool(enough and fits.mean() >= 0.85 and fits[off_path].mean() >= 0.85)


def _wrapped(angles: Floats, period: float) -> Floats:
    return np.asarray((angles + period / 2) % period - period / 2)
