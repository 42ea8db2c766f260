"""Making a recording's blocks stand in for live ones."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from hearwhere.edge.capture import clock
from hearwhere.edge.capture.audio_file import open_audio
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.poses import PoseTrack


def with_poses(
    blocks: Iterable[Block], poses: Path, recording: Path, rig: Rig, duration_s: float | None
) -> Iterator[Block]:
    """Each block with the pose that a CSV file gives for its middle."""
    if recording.is_fifo():
        raise InputError(f"{recording}: is a pipe, but --poses needs its length. Give a file.")
    with open_audio(recording, rig) as sound:
        audio_s = sound.frames / sound.samplerate
    track, samples = PoseTrack(), 0
    for pose in read_poses(poses, min(audio_s, duration_s or audio_s)):
        track.add(*pose)
    for block in blocks:
        samples += block.skipped * STEP_SAMPLES + block.samples.shape[1]
        block.pose = track.at(samples / RATE_HZ - STEP_S / 2)
        block.losses = replace(block.losses, stale_poses=track.is_stale(samples / RATE_HZ))
        yield block


def replayed(
    blocks: Iterable[Block], get_ready: Callable[[], None], real_time: bool
) -> Iterator[Block]:
    """Outputs are opened only once the recording has proved readable."""
    due = None
    for block in blocks:
        if due is None:
            get_ready()
            due = clock.now()
        if real_time:
            due += block.skipped * STEP_S + block.samples.shape[1] / RATE_HZ
            clock.sleep(max(due - clock.now(), 0))
            block = replace(block, time=time.time() + due - clock.now(), ended=due)
        yield block
