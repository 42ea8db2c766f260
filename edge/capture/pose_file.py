"""The CSV file of poses that goes with a recording."""

import itertools
import logging
import math
from pathlib import Path

from hearwhere.edge.capture.headings import PoseRow, check_headings
from hearwhere.edge.errors import InputError, naming
from hearwhere.edge.tables import read_table

_log = logging.getLogger(__name__)

_COLUMNS = ("t", "x", "y", "yaw_deg")
_LONG_GAP_S = 1.5
_FASTEST_M_S = 15.0


def read_poses(path: Path, audio_s: float) -> list[PoseRow]:
    """Rows of t, x, y and yaw_deg in order of time, for a recording that lasts `audio_s`."""
    found: dict[float, PoseRow] = {}
    for row in read_table(path, _COLUMNS):
        t, x, y, yaw_deg = (row.number(column) for column in _COLUMNS)
        if found.setdefault(t, (t, x, y, yaw_deg)) != (t, x, y, yaw_deg):
            raise InputError(
                f"{path}: line {row.line} gives a second pose for t = {t:g}. Keep one."
            )
    poses = sorted(found.values())
    first, last = poses[0][0], poses[-1][0]
    if (
        first > audio_s
        or last < 0
        or (last > 100 * audio_s and sum(t <= audio_s for t in found) < 2)
    ):
        raise InputError(
            f"{path}: t runs from {first:.12g} to {last:.12g}, but the recording from 0 to "
            f"{audio_s:g}. Give t in seconds from the start of the recording."
        )
    gaps = [(0.0, first), (last, audio_s)] if len(poses) > 1 else []
    for before, after in itertools.pairwise(poses):
        metres, seconds = math.dist(before[1:3], after[1:3]), after[0] - before[0]
        if metres > 1 and metres > _FASTEST_M_S * seconds:
            raise InputError(
                f"{path}: the rig jumps {metres:g} m in {seconds:g} s at t = {after[0]:g}. "
                "Give x and y in metres, in a frame that does not jump, such as odom."
            )
        if before[1:] != after[1:]:
            gaps.append((before[0], after[0]))
    with naming(path):
        check_headings(poses)
    start, end = max(gaps, key=lambda gap: gap[1] - gap[0], default=(0.0, 0.0))
    if end - start > _LONG_GAP_S:
        _log.warning(
            "%s has a gap with no poses from t = %g to %g s, so the rig's path there is a guess. "
            "Log poses at least once a second.",
            *(path, start, end),
        )
    return poses
