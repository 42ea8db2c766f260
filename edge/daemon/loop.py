"""Moving blocks from a source through the localizer to the outputs."""

import signal
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import file_blocks, open_audio
from hearwhere.edge.capture.live import live_blocks
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.daemon.warm_up import warm_up
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Method
from hearwhere.edge.outputs.lines import LineWriter, open_log, step_line
from hearwhere.edge.rig.model import Rig


def serve(
    rig: Rig,
    method: Method,
    recording: Path | None,
    poses: Path | None,
    duration_s: float | None,
    log: Path | None,
    keep_steady: bool,
) -> None:
    """Run until the audio or `duration_s` ends, or until SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    localizer = Localizer(rig, method, keep_steady)
    if recording is not None and poses is not None:
        with open_audio(recording) as sound:
            audio_s = sound.frames / sound.samplerate
        for pose in read_poses(poses, min(audio_s, duration_s or audio_s)):
            localizer.add_pose(*pose)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        writers = [LineWriter(sys.stdout.buffer, "stdout")]
        if log is not None:
            writers.insert(0, LineWriter(stack.enter_context(open_log(log)), str(log)))
        for block in stack.enter_context(closing(_blocks(rig, method, recording))):
            step = localizer.step(block)
            line = step_line(step)
            for writer in writers:
                writer.write(line)
            if duration_s is not None and step.t >= duration_s:
                break


def _blocks(rig: Rig, method: Method, recording: Path | None) -> Generator[Block, None, None]:
    if recording is None:
        return live_blocks(rig, before_start=lambda: warm_up(rig, method))
    return file_blocks(recording, rig)
