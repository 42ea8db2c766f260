"""The one loop: blocks in, sources out. It touches no clock, file or device."""

from dataclasses import dataclass

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, STEP_S
from hearwhere.edge.hearing.ears import Ears
from hearwhere.edge.methods.base import Method
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.poses import PoseTrack
from hearwhere.edge.tracking.sources import Source
from hearwhere.edge.tracking.tracker import Tracker


@dataclass(slots=True)
class Step:
    """What is known once the audio up to `t` has been heard."""

    t: float
    time: float | None  # Unix time of `t`, in live capture
    sources: list[Source]
    faults: dict[str, dict[str, str]]  # array, then microphone, to why it is left out


class Localizer:
    """Follows the sources in one stream."""

    def __init__(self, rig: Rig, method: Method, keep_steady: bool = False) -> None:
        self._ears = Ears(rig, method, keep_steady)
        self._tracker = Tracker(self._ears.sensors)
        self._poses = PoseTrack()
        self._samples = 0

    def add_pose(self, time: float, x: float, y: float, yaw_deg: float) -> None:
        """Say where the rig is in a fixed frame: at Unix time for live blocks, else at `t`."""
        self._poses.add(time, x, y, yaw_deg)

    def step(self, block: Block) -> Step:
        """Hear the next block."""
        votes = self._ears.hear(block)
        self._tracker.rewire(self._ears.sensors)
        self._samples += block.samples.shape[1]
        t, time = self._samples / RATE_HZ, block.times[0] if block.times else None
        pose = self._poses.at((t if time is None else time) - STEP_S / 2)
        sources = self._tracker.step(self._ears.sensors.detect(votes), pose)
        return Step(t, time, sources, self._ears.faults)
