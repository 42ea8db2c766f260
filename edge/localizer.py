"""The one loop: blocks in, sources out. It touches no clock, file or device."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES
from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.pose import STILL, Pose
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.hearing.detector import Detector
from hearwhere.edge.methods.base import Method
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.poses import PoseTrack
from hearwhere.edge.tracking.tracker import Tracker
from hearwhere.edge.voices.floor import Floor

if TYPE_CHECKING:
    from hearwhere.edge.voices.separated import Separated

_CLOCK_STEP_S = 0.25  # no drift or realignment moves Unix time this far against `t` at once


@dataclass
class Health:
    """A line's `health`; docs/localize.md describes the fields."""

    overruns: int = 0
    dropped_s: float = 0.0
    lost_devices: tuple[str, ...] = ()
    bad_channels: tuple[int, ...] = ()
    failing_outputs: tuple[str, ...] = ()
    lag_s: float | None = None
    stale_poses: bool = False


class Evidence:
    """What a step's sources were made from, for outputs that show it. The next step reuses it."""

    block: Block
    detections: Detections

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A step that is pickled or copied leaves its audio and its network behind."""
        return Evidence, ()


@dataclass
class Step:
    """What is known once the audio up to `t` has been heard."""

    t: float
    time: float | None  # Unix time of `t`, in live capture
    sources: list[Source]
    faults: dict[str, dict[str, str]]  # array, then microphone, to why it is left out
    health: Health
    pose: Pose | None  # the rig in the fixed frame that `sources` use; None if they use its own
    speaker: int | None = None  # the id of the voice to attend to
    if TYPE_CHECKING:  # attributes, but no fields, so that `asdict` gives plain data
        evidence: Evidence = field(init=False)
        audio: Separated | None = field(init=False)  # while separation is on


class Localizer:
    """Follows the sources in one stream, and with `separate` gives their sound.

    `unfiltered` asks for that sound without the post-filter too.
    """

    def __init__(
        self,
        rig: Rig,
        method: Method,
        keep_steady: bool = False,
        separate: bool = False,
        unfiltered: bool = False,
    ) -> None:
        self._detector = Detector(rig, method, keep_steady)
        self._tracker = Tracker(
            self._detector.layout, method.errors.tracker_parameters(), keep_steady
        )
        self._poses, self._floor = PoseTrack(), Floor()
        self._evidence = Evidence()  # one for all steps, so that keeping steps keeps no audio
        self._samples = 0
        self._unix_start: float | None = None
        self._separator = None
        if separate:
            from hearwhere.edge.voices.separator import Separator

            self._separator = Separator(self._detector.layout, unfiltered)

    def add_pose(self, time: float, x: float, y: float, yaw_deg: float) -> None:
        """Say where the rig is in a fixed frame: at Unix time for live blocks, else at `t`."""
        self._poses.add(time, x, y, yaw_deg)

    def step(self, block: Block) -> Step:
        """Hear the next block."""
        monitor, losses = self._detector.front_end.monitor, block.losses
        if block.skipped:
            self._tracker.wait(self._detector.detect({}), block.skipped)
        retractions = monitor.retractions
        detections = self._detector.step(block)
        if monitor.retractions != retractions:  # the tracks were made from miswired channels
            detections = self._detector.detect({})
            self._tracker.forget()
        self._samples += block.skipped * STEP_SAMPLES + block.samples.shape[1]
        t = self._samples / RATE_HZ
        (pose, stale_poses), evidence = self._pose(block, t), self._evidence
        evidence.block, evidence.detections = block, detections
        sources = self._tracker.step(detections, pose)
        step = Step(
            t,
            block.time,
            sources,
            monitor.faults,
            Health(losses.overruns, losses.dropped_s, losses.lost, monitor.bad_channels),
            None if pose is STILL else pose,
            self._floor.speaker(sources, t),
        )
        step.evidence, step.health.stale_poses = evidence, stale_poses
        step.audio = None
        if self._separator is not None:
            where = self._tracker.doas(), step.pose, detections.layout, monitor.trusted
            step.sources, step.audio = self._separator.step(block, sources, step.speaker, *where)
        return step

    def finish(self) -> "Separated | None":
        """At the end of the stream, the sound that separation still holds."""
        return None if self._separator is None else self._separator.finish()

    def _pose(self, block: Block, t: float) -> tuple[Pose, bool]:
        """The pose in the middle of the block, and whether poses have stopped by its end."""
        if block.pose is not None and not self._poses:
            return Pose(*block.pose), block.losses.stale_poses
        end = t
        if block.ended is not None and block.time is not None:
            end, before, self._unix_start = block.time, self._unix_start, block.time - t
            if before is not None and abs(self._unix_start - before) > _CLOCK_STEP_S:
                self._poses.restart_at(end)
        return self._poses.at(end - STEP_S / 2), self._poses.is_stale(end)
