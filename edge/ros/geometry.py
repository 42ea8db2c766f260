"""The small ROS types that messages are made of.

A message is a dictionary of its fields, and one that is left out has its default. Only types go
with rclpy's checks: a float where ROS has one, a list for a sequence, bytes for a `byte`.
"""

import math
from collections.abc import Sequence
from typing import Any

Fields = dict[str, Any]

_NANOSECONDS = 10**9


def nanoseconds(seconds: float) -> int:
    """To the microsecond, beyond which a float's Unix time is noise."""
    return round(seconds * 1e6) * 1000


def stamp(seconds: float) -> Fields:
    """A Time or a Duration."""
    sec, nanosec = divmod(nanoseconds(seconds), _NANOSECONDS)
    return {"sec": sec, "nanosec": nanosec}


def vector(x: float, y: float, z: float) -> Fields:
    """A Point or a Vector3."""
    return {"x": float(x), "y": float(y), "z": float(z)}


def quaternion(yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Fields:
    """Roll about x, then pitch about y, then yaw about z."""
    cy, cp, cr = math.cos(yaw / 2), math.cos(pitch / 2), math.cos(roll / 2)
    sy, sp, sr = math.sin(yaw / 2), math.sin(pitch / 2), math.sin(roll / 2)
    return {
        "x": cy * cp * sr - sy * sp * cr,
        "y": cy * sp * cr + sy * cp * sr,
        "z": sy * cp * cr - cy * sp * sr,
        "w": cy * cp * cr + sy * sp * sr,
    }


def pose(place: Sequence[float], yaw: float = 0.0, elevation: float = 0.0) -> Fields:
    """A Pose at `place` whose x axis points that way."""
    return {"position": vector(*place), "orientation": quaternion(yaw, -elevation)}


def transform(header: Fields, child: str, place: Sequence[float], rotation: Fields) -> Fields:
    """A TransformStamped."""
    return {
        "header": header,
        "child_frame_id": child,
        "transform": {"translation": vector(*place), "rotation": rotation},
    }
