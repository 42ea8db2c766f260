"""The microphones' own audio, to a recording."""

from dataclasses import replace
from pathlib import Path

from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.recording import Recorder
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context, Output
from hearwhere.edge.outputs.spool import Spool


class Audio(Output):
    """Stores the pose that each step used, since live poses may have come late."""

    def __init__(self, target: str, context: Context) -> None:
        self._recorder, self._steps = Recorder(Path(target), context.rig), 0
        self._spool: Spool[tuple[Block, int]] = Spool(
            target, lambda item: self._recorder.write(*item), context.live
        )

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""
        block = step.evidence.block
        losses = replace(block.losses, stale_poses=step.health.stale_poses)
        block = replace(block, pose=step.pose and tuple(step.pose), losses=losses)
        self._spool.put((block, self._steps + block.skipped))
        self._steps += block.skipped + 1

    def close(self) -> None:
        """See `Output`."""
        if self._spool.finish(tries=3):
            self._recorder.close()

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing
