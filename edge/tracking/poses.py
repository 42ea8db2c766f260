"""Where the rig is in a fixed frame, from poses that may be late, sparse or out of order."""

import bisect
import math

from hearwhere.edge.errors import InputError
from hearwhere.edge.fusion.pose import STILL, Pose, wrapped

TRUSTED_GAP_S = 1.5  # between poses, beyond which the path is a guess
_COAST_S = 0.5  # a late pose is bridged at the last speed for this long
_KEPT_S = 10.0
_TICK_S = 2**-9  # one pose is kept of those in a tick, so that a flood fills no memory


class PoseTrack:
    """Poses by time."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, float, float, float]] = []
        self._newest = (0.0, 0.0, 0.0)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, time: float, x: float, y: float, yaw_deg: float) -> None:
        """Take a pose, in any order."""
        if not all(map(math.isfinite, (time, x, y, yaw_deg))):
            raise InputError(f"The pose {(time, x, y, yaw_deg)} is not finite. Give numbers.")
        self._newest = float(x), float(y), math.radians(yaw_deg)
        tick = math.floor(time / _TICK_S)
        first = bisect.bisect(self._rows, (tick * _TICK_S,))
        taken = first < len(self._rows) and self._rows[first][0] < (tick + 1) * _TICK_S
        self._rows[first : first + taken] = [(time, *self._newest)]

    def restart_at(self, time: float) -> None:
        """The clock has been set, so old times mean nothing: go on from the last pose given."""
        self._rows = [(time - _COAST_S, *self._newest)] if self._rows else []

    def is_stale(self, time: float) -> bool:
        """Whether poses had begun by this time, and then stopped."""
        earlier = bisect.bisect(self._rows, (time,))
        return earlier > 0 and time - self._rows[earlier - 1][0] > TRUSTED_GAP_S

    def at(self, time: float) -> Pose:
        """Interpolated, or carried on from the last poses. Much older poses are let go."""
        rows = self._rows
        if not rows:
            return STILL
        stale = bisect.bisect(rows, (time - _KEPT_S,)) - 2
        if stale > max(1000, len(rows) // 2):
            del rows[:stale]
        after = min(max(bisect.bisect(rows, (time,)), 1), len(rows) - 1)
        (start, x, y, yaw), (end, *last) = rows[max(after - 1, 0)], rows[after]
        dx, dy, turn, span = last[0] - x, last[1] - y, wrapped(last[2] - yaw), end - start
        if span <= 0:
            return Pose(*last)
        share = (min(max(time, start), end + _COAST_S) - start) / span
        if share > 1:
            doubt = min((time - end) / span, 10 / span) * 0.5 * (time - end > 0.2)
        else:
            doubt = min(share, 1 - share) * (span > TRUSTED_GAP_S)
        deviations = min(doubt * abs(turn), math.pi), doubt * math.hypot(dx, dy)
        return Pose(x + share * dx, y + share * dy, yaw + share * turn, *deviations)
