"""Recordings, streamed from disk."""

import logging
import os
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import numpy as np

from hearwhere.edge.capture.audio_file import open_audio
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.recording import EVENTS_SUFFIX, as_recorded, events_version
from hearwhere.edge.capture.steps import StepCutter
from hearwhere.edge.capture.wav_writer import is_as_written
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)


def file_blocks(path: str | os.PathLike[str], rig: Rig) -> Generator[Block, None, None]:
    """The blocks of a recording of `rig`, with the losses and poses that `record` kept."""
    blocks = _plain_blocks(path, rig)
    with suppress(OSError):  # opening the audio will say what is wrong with the path
        if (audio := Path(path)).suffix.lower() == ".wav" and audio.is_file():
            events, untouched = audio.with_suffix(EVENTS_SUFFIX), is_as_written(audio)
            if untouched and events.exists():
                return as_recorded(blocks, events, rig)
            if events_version(events) is not None:
                raise InputError(
                    f"{path}: is no longer as `record` wrote it, so the poses and losses in "
                    f"{events} may not fit. Move that away to replay the audio alone."
                )
            if untouched:
                _log.warning("%s is missing: replaying without poses, times or losses.", events)
    return blocks


def _plain_blocks(path: str | os.PathLike[str], rig: Rig) -> Generator[Block, None, None]:
    with open_audio(Path(path), rig) as sound:
        if sound.channels != rig.width:
            raise InputError(
                f"{path}: has {sound.channels} channels, but {rig.origin} describes {rig.width}. "
                "Use a recording of this rig, or set channels and device_channels in it."
            )
        cutter, devices = StepCutter(rig.width, sound.samplerate), len(rig.devices)
        for frames, last in sound.chunks(path):
            cutter.push(frames, last)
            while cutter.ready:
                yield Block.unbroken(cutter.ready.popleft(), devices, sound.samplerate)


def array_blocks(audio: Floats, rig: Rig, rate_hz: int = RATE_HZ) -> list[Block]:
    """The blocks of a recording (channel, sample) that is already in memory."""
    cutter = StepCutter(rig.width, rate_hz)
    cutter.push(np.asarray(audio, np.float32).T, last=True)
    return [Block.unbroken(samples, len(rig.devices), rate_hz) for samples in cutter.ready]
