"""Turning each step's detections into sources with lasting ids."""

from operator import attrgetter

import numpy as np

from hearwhere.edge.conventions import STEP_S, STEP_SAMPLES, Floats, Record
from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.fix import Fix, Fixer
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.pose import STILL, Motion, Pose
from hearwhere.edge.fusion.sources import Describer, Source
from hearwhere.edge.fusion.tdoa import Tdoas
from hearwhere.edge.tracking import bearing_filter, lifecycle
from hearwhere.edge.tracking.track import NEVER, TRACK, foresee
from hearwhere.edge.tracking.viewpoints import Viewpoints, carry

# A fix stands until a DOA has moved by this many deviations. Where delays set the point, bearings
# matter less, and the fix is made anew every few steps of sound.
_SLACK, _SLACK_WITH_DELAYS = 0.2, 0.8
_DELAYS_EVERY = 5
_DELAYS_KEPT = 0.85
_NO_PLACES = np.zeros((3, 0)), np.zeros(0)
_CONFIDENCE = attrgetter("confidence")


class Tracker:
    """Kernels keep the table of tracks. What only a new fix needs is in a `_Whereabouts`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._fixer, self._describer = Fixer(layout.rig), Describer(layout.rig)
        self._table, self._counts = np.zeros(lifecycle.MAX_TRACKS, TRACK), np.zeros(4, np.int64)
        self._tracks = list(self._table)
        self._whereabouts: dict[float, _Whereabouts] = {}  # by serial, in the table's order
        self._slack = _SLACK if layout.baselines is None else _SLACK_WITH_DELAYS
        self._step = 0
        self._pose = STILL

    def _rewire(self, layout: Layout) -> None:
        for subarray, (old, new) in enumerate(zip(self._layout.grids, layout.grids, strict=True)):
            if old.kind != new.kind or not np.allclose(old.axes, new.axes, atol=0.02):
                self._table["heard_by"][:, subarray] = NEVER
                self._table["foreseen"][:, subarray] = self._table["look_count"] = 0
        self._layout = layout
        for whereabouts in self._whereabouts.values():
            whereabouts.layout, whereabouts.delays = layout, _tdoas(layout)

    def wait(self, nothing: Detections, steps: int) -> None:
        """Let steps pass unheard."""
        for _ in range(min(steps, lifecycle.HELD_STEPS + 1)):
            self.step(nothing, self._pose)

    def step(self, found: Detections, pose: Pose = STILL) -> list[Source]:
        """The sources after a step's detections, most confident first."""
        if found.layout is not self._layout:
            self._rewire(found.layout)
        before, self._pose = self._pose, pose
        if not (len(found.groups) or self._whereabouts):
            return []
        self._step += 1
        # The first pose names the frame; it is no movement.
        moving = before is not STILL and pose != before
        if moving:
            motion = pose.motion_since(before)
            for track, whereabouts in zip(self._tracks, self._whereabouts.values(), strict=False):
                whereabouts.move(track, motion)
        table, counts, models = self._table, self._counts, found.layout.models
        asking = lifecycle.advance(
            table, counts, found.groups, len(found.groups), found.peaks, models
        )
        for row in range(asking.bit_length()):
            if asking >> row & 1:
                self._tracks[row]["background"] = found.is_background(_points(self._tracks[row]))
        rows = lifecycle.settle(table, counts, models, self._slack, moving).tolist()
        return self._report(found, rows, pose is not before and (moving or before is STILL))

    def _report(self, found: Detections, rows: list[list[float]], new_pose: bool) -> list[Source]:
        sources, known, step = [], self._whereabouts, self._step
        self._whereabouts = kept = {}
        for row, (serial, id_, active, confidence, detection, renewed) in enumerate(rows):
            own = kept[serial] = known.get(serial) or _Whereabouts(found.layout, step)
            if own.delays is not None:
                renewed = own.correlate(found, int(detection), step) * id_ or renewed
            if renewed or (new_pose and id_):
                own.locate(self._fixer, self._describer, self._tracks[row], step, self._pose)
            if own.numbers:
                sources.append(
                    self._describer.source(int(id_), active > 0, confidence, own.numbers)
                )
        sources.sort(key=_CONFIDENCE, reverse=True)  # which puts the active ones first
        return sources


def _points(track: Record) -> dict[int, Floats]:
    heard = (subarray for subarray, step in enumerate(track["heard_by"].tolist()) if step != NEVER)
    return {subarray: bearing_filter.estimate(track["filters"][subarray])[0] for subarray in heard}


def _tdoas(layout: Layout) -> Tdoas | None:
    return None if layout.baselines is None else Tdoas(layout.baselines)


class _Whereabouts:
    """A track's fix, and what it rests on beside the track's own measurements."""

    def __init__(self, layout: Layout, step: int) -> None:
        self.layout, self.delays = layout, _tdoas(layout)
        self.numbers: list[float] = []  # as the describer gives them, while it is reported
        self._fix: Fix | None = None
        self._viewpoints = Viewpoints()
        self._updated = self._located = step

    def move(self, track: Record, motion: Motion) -> None:
        if self._fix is not None:
            self._viewpoints.move(motion)
            places = carry(track, self.layout.models, self._fix.places, self._fix.weights, motion)
            self._fix, self.delays = self._fix._replace(places=places), _tdoas(self.layout)

    def correlate(self, found: Detections, detection: int, step: int) -> bool:
        """Add the step's sound to the delays; whether they call for a new fix."""
        if detection >= 0 and self.delays is not None:
            keep = _DELAYS_KEPT if step - self._updated < 32 else 0.3
            found.correlate(self.delays, detection, step * STEP_SAMPLES, keep)
            self._updated = step
        return detection >= 0 and step - self._located >= _DELAYS_EVERY

    def locate(
        self, fixer: Fixer, describer: Describer, track: Record, step: int, pose: Pose
    ) -> None:
        layout, own = self.layout, track["measurements"][: track["look_count"]]
        silence = step - int(track["heard"])
        fresh = silence == 0 and pose.yaw_std < 0.02 and pose.place_std < 0.03
        fix, measurements = self._viewpoints.locate(fixer, own, fresh)
        self.numbers = []
        if fix is not None and track["id"]:
            if self.delays is not None:
                blur_m = 1.5 * track["pace"] + 0.1 * silence * STEP_S
                fix = self.delays.refine(fixer, measurements, fix, blur_m)
            self.numbers = describer.numbers(fix, own, pose)
        track["reported"] = bool(self.numbers)
        if len(layout.models) > 1:
            foresee(track, layout.models, *(_NO_PLACES if fix is None else fix[1:]))
        self._fix, self._located = fix, step
