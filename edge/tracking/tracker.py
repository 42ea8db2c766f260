"""Turning each step's detections into sources with lasting ids."""

from operator import attrgetter

import numpy as np

from hearwhere.edge.conventions import STEP_S, STEP_SAMPLES, Floats, Record
from hearwhere.edge.tracking import bearing_filter, lifecycle
from hearwhere.edge.tracking.fix import Fix
from hearwhere.edge.tracking.poses import STILL, Motion, Pose
from hearwhere.edge.tracking.sensors import Sensors
from hearwhere.edge.tracking.sources import Source
from hearwhere.edge.tracking.track import NEVER, TRACK, foresee
from hearwhere.edge.tracking.viewpoints import Viewpoints, carry

# A fix stands until a look has moved by this many deviations. Where delays set the point, bearings
# matter less, and the fix is made anew every few steps of sound.
_SLACK, _SLACK_WITH_DELAYS = 0.2, 0.8
_DELAYS_EVERY = 5
_DELAYS_KEPT = 0.85
_NO_PLACES = np.zeros((3, 0)), np.zeros(0)
_CONFIDENCE = attrgetter("confidence")


class Tracker:
    """Kernels keep the table of tracks. What only a new fix needs is in a `_Whereabouts`."""

    def __init__(self, sensors: Sensors) -> None:
        self._sensors = sensors
        self._table, self._counts = np.zeros(lifecycle.MAX_TRACKS, TRACK), np.zeros(4, np.int64)
        self._tracks = list(self._table)
        self._whereabouts: dict[float, _Whereabouts] = {}  # by serial, in the table's order
        self._slack = _SLACK if sensors.delays() is None else _SLACK_WITH_DELAYS
        self._step = 0
        self._pose = STILL

    def rewire(self, sensors: Sensors) -> None:
        """Carry on with `sensors`, which are new if listeners lost or regained microphones."""
        if sensors is self._sensors:
            return
        for sensor, (old, new) in enumerate(zip(self._sensors.grids, sensors.grids, strict=True)):
            if old.kind != new.kind or not np.allclose(old.axes, new.axes, atol=0.02):
                self._table["heard_by"][:, sensor] = NEVER
                self._table["foreseen"][:, sensor] = self._table["look_count"] = 0
        self._sensors = sensors
        for whereabouts in self._whereabouts.values():
            whereabouts.sensors, whereabouts.delays = sensors, sensors.delays()

    def wait(self, steps: int) -> None:
        """Let steps pass unheard."""
        self._sensors.detect({})
        for _ in range(min(steps, lifecycle.HELD_STEPS + 1)):
            self.step(self._pose)

    def step(self, pose: Pose = STILL) -> list[Source]:
        """The sources after the sensors' latest detections, most confident first."""
        sensors, before, self._pose = self._sensors, self._pose, pose
        if not (sensors.detected or self._whereabouts):
            return []
        self._step += 1
        # The first pose names the frame; it is no movement.
        moving = before is not STILL and pose != before
        if moving:
            motion = pose.motion_since(before)
            for track, whereabouts in zip(self._tracks, self._whereabouts.values(), strict=False):
                whereabouts.move(track, motion)
        table, counts, blanks = self._table, self._counts, sensors.blanks
        asking = lifecycle.advance(
            table, counts, sensors.detections, sensors.detected, sensors.peaks, blanks
        )
        for row in range(asking.bit_length()):
            if asking >> row & 1:
                self._tracks[row]["background"] = sensors.is_background(_points(self._tracks[row]))
        rows = lifecycle.settle(table, counts, blanks, self._slack, moving).tolist()
        return self._report(rows, pose is not before and (moving or before is STILL))

    def _report(self, rows: list[list[float]], new_pose: bool) -> list[Source]:
        sources, known, sensors, step = [], self._whereabouts, self._sensors, self._step
        self._whereabouts = kept = {}
        for row, (serial, id_, active, confidence, detection, renewed) in enumerate(rows):
            own = kept[serial] = known.get(serial) or _Whereabouts(sensors, step)
            if own.delays is not None:
                renewed = own.correlate(int(detection), step) * id_ or renewed
            if renewed or (new_pose and id_):
                own.locate(self._tracks[row], step, self._pose)
            if own.numbers:
                sources.append(
                    sensors.describer.source(int(id_), active > 0, confidence, own.numbers)
                )
        sources.sort(key=_CONFIDENCE, reverse=True)  # which puts the active ones first
        return sources


def _points(track: Record) -> dict[int, Floats]:
    heard = (sensor for sensor, step in enumerate(track["heard_by"].tolist()) if step != NEVER)
    return {sensor: bearing_filter.estimate(track["filters"][sensor])[0] for sensor in heard}


class _Whereabouts:
    """A track's fix, and what it rests on beside the track's own looks."""

    def __init__(self, sensors: Sensors, step: int) -> None:
        self.sensors, self.delays = sensors, sensors.delays()
        self.numbers: list[float] = []  # as the describer gives them, while it is reported
        self._fix: Fix | None = None
        self._viewpoints = Viewpoints()
        self._updated = self._located = step

    def move(self, track: Record, motion: Motion) -> None:
        if self._fix is not None:
            self._viewpoints.move(motion)
            places = carry(track, self.sensors.blanks, self._fix.places, self._fix.weights, motion)
            self._fix, self.delays = self._fix._replace(places=places), self.sensors.delays()

    def correlate(self, detection: int, step: int) -> bool:
        """Add the step's sound to the delays; whether they call for a new fix."""
        if detection >= 0 and self.delays is not None:
            keep = _DELAYS_KEPT if step - self._updated < 32 else 0.3
            self.sensors.correlate(self.delays, detection, step * STEP_SAMPLES, keep)
            self._updated = step
        return detection >= 0 and step - self._located >= _DELAYS_EVERY

    def locate(self, track: Record, step: int, pose: Pose) -> None:
        sensors, own = self.sensors, track["looks"][: track["look_count"]]
        silence = step - int(track["heard"])
        fresh = silence == 0 and pose.yaw_std < 0.02 and pose.place_std < 0.03
        fix, looks = self._viewpoints.locate(sensors.fixer, own, fresh)
        self.numbers = []
        if fix is not None and track["id"]:
            if self.delays is not None:
                blur_m = 1.5 * track["pace"] + 0.1 * silence * STEP_S
                fix = self.delays.refine(sensors.fixer, looks, fix, blur_m)
            self.numbers = sensors.describer.numbers(fix, own, pose)
        track["reported"] = bool(self.numbers)
        if len(sensors.blanks) > 1:
            foresee(track, sensors.blanks, *(_NO_PLACES if fix is None else fix[1:]))
        self._fix, self._located = fix, step
