"""The topics, and what each line puts on them."""

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hearwhere.edge.ros import diagnostics, markers
from hearwhere.edge.ros.geometry import Fields, pose, quaternion, stamp, transform
from hearwhere.edge.seats import SEATS, reseat

if TYPE_CHECKING:
    from hearwhere.edge.rig.model import Array, Rig

Message = tuple[str, Fields]  # with its topic

DIRECTIONS, POSITIONS, BEST = "hearwhere/directions", "hearwhere/positions", "hearwhere/best"
SPEAKER = "hearwhere/speaker"
TRACKS = tuple(f"hearwhere/track_{seat}" for seat in range(SEATS))
MARKERS, MICROPHONES, JSON = "hearwhere/markers", "hearwhere/microphones", "hearwhere/json"
DIAGNOSTICS, TF, TF_STATIC = "/diagnostics", "/tf", "/tf_static"
TYPES = {
    **dict.fromkeys((DIRECTIONS, POSITIONS), "geometry_msgs/msg/PoseArray"),
    **dict.fromkeys((BEST, *TRACKS), "geometry_msgs/msg/PoseWithCovarianceStamped"),
    **dict.fromkeys((MARKERS, MICROPHONES), "visualization_msgs/msg/MarkerArray"),
    SPEAKER: "geometry_msgs/msg/PoseStamped",
    JSON: "std_msgs/msg/String",
    DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
    **dict.fromkeys((TF, TF_STATIC), "tf2_msgs/msg/TFMessage"),
}
LATCHED = (MICROPHONES, TF_STATIC)
RIG_FRAME, FIXED_FRAME = "base_link", "odom"

_DIAGNOSTICS_S, _WARNING_S = 1.0, 5.0
_ANY_ANGLE = math.pi**2 / 3  # the variance of a heading that could be anything
_ANY_HEIGHT_M2, _LEAST_HEIGHT_M2 = 0.25, 1e-4


class Translator:
    """Follows one stream of lines. Without the rig there are no frames for its arrays."""

    def __init__(
        self, rig: "Rig | None", rig_frame: str = RIG_FRAME, fixed_frame: str = FIXED_FRAME
    ) -> None:
        self.rig_frame, self.fixed_frame = rig_frame, fixed_frame
        self._rig = rig
        self._arrays = dict.fromkeys(array.name for array in rig.arrays) if rig else {}
        self._height_m2 = _ANY_HEIGHT_M2
        if rig is not None and (rig.knows_height or rig.sees_elevation):
            low, high = rig.talker_heights
            self._height_m2 = max((high - low) ** 2 / 12, _LEAST_HEIGHT_M2)
        self._seated: list[int | None] = [None] * SEATS
        self._drawn: set[tuple[str, int]] = set()
        self._losses: tuple[float, float] | None = None
        self._dropped_at = self._reported_at = -math.inf
        self._reported: object = None

    def latched(self, time: float) -> Iterator[Message]:
        """What never changes: where the arrays and their microphones are."""
        if self._rig is not None:
            header, arrays = _header(time, self.rig_frame), self._rig.arrays
            frames = array_frames([array.name for array in arrays])
            transforms = [
                transform(header, frame, array.position.tolist(), _rotation(array))
                for array, frame in zip(arrays, frames, strict=True)
            ]
            yield TF_STATIC, {"transforms": transforms}
            dots = markers.microphone_marker(_header(0, self.rig_frame), self._rig.mics.tolist())
            yield MICROPHONES, {"markers": [dots]}

    def messages(self, line: Fields, text: str, time: float) -> Iterator[Message]:
        """For a line, which reads `text`, stamped with `time`."""
        own = _header(time, self.rig_frame)
        header = _header(time, self.fixed_frame) if line.get("pose") else own
        origin, yaw = _whereabouts(line)
        sources = {source["id"]: source for source in line["sources"]}
        self._seated = reseat(self._seated, list(sources))
        seats = {id_: seat for seat, id_ in enumerate(self._seated) if id_ is not None}
        active = [source for source in sources.values() if source["active"]]
        placed = [source for source in active if source["position"] and source["covariance"]]

        yield DIRECTIONS, {"header": own, "poses": [_direction(source, yaw) for source in active]}
        yield POSITIONS, {"header": header, "poses": [pose(s["position"]) for s in placed]}
        if (speaker := sources.get(line.get("speaker"))) is not None:
            yield SPEAKER, {"header": own, "pose": _direction(speaker, yaw)}
        for source in placed:
            estimate = {"header": header, "pose": self._estimate(source)}
            if source is active[0]:
                yield BEST, estimate
            if source["id"] in seats:
                yield TRACKS[seats[source["id"]]], estimate
        drawing = [
            marker
            for id_, seat in seats.items()
            for marker in markers.source_markers(
                header, sources[id_], seat, origin, sources[id_] is speaker
            )
        ]
        before, self._drawn = self._drawn, {(marker["ns"], marker["id"]) for marker in drawing}
        if before - self._drawn:
            drawing.insert(0, markers.eraser(header))
        if drawing:
            yield MARKERS, {"markers": drawing}
        yield JSON, {"data": text}
        yield from self._diagnostics(line, time)

    def odometry(self, line: Fields, time: float) -> Iterator[Message]:
        """The rig in the fixed frame, for a file. On a robot, its own odometry publishes that."""
        if line.get("pose"):
            (origin, yaw), header = _whereabouts(line), _header(time, self.fixed_frame)
            yield TF, {"transforms": [transform(header, self.rig_frame, origin, quaternion(yaw))]}

    def absence(self, cause: str, time: float) -> Message:
        """There are no lines."""
        self._reported = self._losses = None
        statuses = [diagnostics.status("daemon", diagnostics.ERROR, cause)]
        return DIAGNOSTICS, {"header": _header(time, ""), "status": statuses}

    def _estimate(self, source: Fields) -> Fields:
        covariance = [0.0] * 36
        covariance[0:2], covariance[6:8] = (map(float, row) for row in source["covariance"])
        covariance[14::7] = self._height_m2, _ANY_ANGLE, _ANY_ANGLE, _ANY_ANGLE
        return {"pose": pose(source["position"]), "covariance": covariance}

    def _diagnostics(self, line: Fields, time: float) -> Iterator[Message]:
        """Once a second, and at once when something fails or recovers."""
        health, faults = line.get("health") or {}, line.get("faults") or {}
        losses = health.get("overruns", 0), health.get("dropped_s", 0.0)
        if self._losses is not None and losses > self._losses:
            self._dropped_at = time
        self._losses = losses
        dropping = 0 <= time - self._dropped_at < _WARNING_S
        troubles = [health.get(key) for key in ("lost_devices", "failing_outputs", "stale_poses")]
        state = dropping, troubles, faults
        if state != self._reported or not 0 <= time - self._reported_at < _DIAGNOSTICS_S:
            self._reported, self._reported_at = state, time
            self._arrays |= dict.fromkeys(faults)
            statuses = [diagnostics.daemon_status(health, dropping)]
            statuses += [diagnostics.array_status(a, faults.get(a, {})) for a in self._arrays]
            yield DIAGNOSTICS, {"header": _header(time, ""), "status": statuses}


def array_frames(names: list[str]) -> list[str]:
    """A frame for each array, all different, in the characters that every ROS tool takes."""
    frames: list[str] = []
    for index, name in enumerate(names):
        frame = "hearwhere_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        while frame in frames:
            frame += f"_{index}"
        frames.append(frame)
    return frames


def _header(time: float, frame: str) -> Fields:
    return {"stamp": stamp(time), "frame_id": frame}


def _whereabouts(line: Fields) -> tuple[tuple[float, float, float], float]:
    """The rig's origin and yaw, in the frame of the line's sources."""
    at = line.get("pose")
    return ((at["x"], at["y"], 0), math.radians(at["yaw_deg"])) if at else ((0, 0, 0), 0)


def _direction(source: Fields, yaw: float) -> Fields:
    azimuth = math.radians(source["azimuth_deg"]) - yaw
    return pose((0, 0, 0), azimuth, math.radians(source["elevation_deg"] or 0))


def _rotation(array: "Array") -> Fields:
    """Roll is found after yaw is undone, which also holds for a board that points straight up."""
    (xx, xy, xz), (yx, yy, yz), (zx, _, _) = array.rig_from_array.tolist()
    yaw = math.atan2(yx, xx)
    cos, sin = math.cos(yaw), math.sin(yaw)
    pitch = math.atan2(-zx, math.hypot(xx, yx))
    return quaternion(yaw, pitch, math.atan2(sin * xz - cos * yz, cos * yy - sin * xy))
