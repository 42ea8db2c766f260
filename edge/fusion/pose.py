"""The rig's pose in a fixed frame."""

import math
from typing import NamedTuple

Motion = tuple[float, float, float]  # a turn about the origin, and then a shift in x and y


class Pose(NamedTuple):
    """The rig's origin and heading. The deviations are those of guessing between poses."""

    x: float
    y: float
    yaw: float
    yaw_std: float = 0.0
    place_std: float = 0.0

    def rounded(self) -> dict[str, float]:
        """As a line gives it."""
        yaw_deg = math.degrees(wrapped(self.yaw))
        return {"x": round(self.x, 3), "y": round(self.y, 3), "yaw_deg": round(yaw_deg, 2)}

    def motion_since(self, earlier: "Pose") -> Motion:
        """What takes a place from the rig's earlier frame to this one."""
        cos, sin, x, y = (
            math.cos(self.yaw),
            math.sin(self.yaw),
            earlier.x - self.x,
            earlier.y - self.y,
        )
        return wrapped(earlier.yaw - self.yaw), cos * x + sin * y, cos * y - sin * x


STILL = Pose(0.0, 0.0, 0.0)


def wrapped(angle: float) -> float:
    """Into [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi
