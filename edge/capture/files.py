"""Recordings, streamed from disk."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.recording import EVENTS_SUFFIX, as_recorded
from hearwhere.edge.capture.steps import StepCutter
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig

RATES_HZ = (8000, 192_000)
_CHUNK = 16_384
# Recorders that do not know the length in advance write about 2 or 4 GiB in the header.
_UNKNOWN_LENGTH = 0x7F00_0000


def file_blocks(path: str | os.PathLike[str], rig: Rig) -> Generator[Block, None, None]:
    """The blocks of a recording of `rig`, with the losses and poses that `record` kept."""
    blocks = _plain_blocks(path, rig)
    if Path(path).suffix.lower() == ".wav":
        events = Path(path).with_suffix(EVENTS_SUFFIX)
        with suppress(OSError):  # opening the audio will say what is wrong with the path
            if events.exists():
                return as_recorded(blocks, events, rig)
    return blocks


def _plain_blocks(path: str | os.PathLike[str], rig: Rig) -> Generator[Block, None, None]:
    with open_audio(Path(path)) as sound:
        if sound.channels != rig.width:
            raise InputError(
                f"{path}: has {sound.channels} channels, but {rig.origin} describes {rig.width}. "
                "Use a recording of this rig, or set channels and device_channels in it."
            )
        cutter, devices = StepCutter(rig.width, sound.samplerate), len(rig.devices)
        for frames, last in _chunks(path, sound):
            cutter.push(frames, last)
            while cutter.ready:
                yield Block.unbroken(cutter.ready.popleft(), devices)


def array_blocks(audio: Floats, rig: Rig, rate_hz: int = RATE_HZ) -> list[Block]:
    """The blocks of a recording (channel, sample) that is already in memory."""
    cutter = StepCutter(rig.width, rate_hz)
    cutter.push(np.asarray(audio, np.float32).T, last=True)
    return [Block.unbroken(samples, len(rig.devices)) for samples in cutter.ready]


def open_audio(path: Path) -> soundfile.SoundFile:
    """Open a recording, refusing one that is missing, cut short or not audio."""
    try:
        if not path.is_fifo():
            path.open("rb").close()  # libsndfile would not say why it failed
        sound = soundfile.SoundFile(os.fsencode(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: headerless, named .raw
        raise InputError(
            f"{path}: not audio, or its header is damaged. Give WAV or FLAC."
        ) from error
    if fault := _header_fault(sound):
        sound.close()
        raise InputError(f"{path}: {fault}")
    return sound


def _header_fault(sound: soundfile.SoundFile) -> str | None:
    # libsndfile reads what there is of a truncated file, and says so only in its log.
    sizes = re.search(r"(?:data|riff|Riff size|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info)
    if sizes and int(sizes[2]) + 8 < int(sizes[1]) < _UNKNOWN_LENGTH:
        return (
            f"truncated: it holds {sizes[2]} of {sizes[1]} bytes. Copy it again, "
            "or keep what is there with `sox IN.wav OUT.wav`."
        )
    if sound.frames == 0:
        return (
            "its header says that it holds no audio. If the recorder was killed, "
            "repair it with `sox --ignore-length IN.wav OUT.wav`."
        )
    if not RATES_HZ[0] <= sound.samplerate <= RATES_HZ[1]:
        return f"its rate is {sound.samplerate} Hz. Record at 8 to 192 kHz."
    return None


def _chunks(path: object, sound: soundfile.SoundFile) -> Iterator[tuple[Floats, bool]]:
    read = 0
    may_be_nan = sound.subtype in ("FLOAT", "DOUBLE")
    while True:
        try:
            frames = _read(sound)
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{path}: truncated or damaged after {read / sound.samplerate:.1f} s. "
                "Copy it again."
            ) from error
        if may_be_nan and not np.isfinite(frames).all():
            sample, channel = np.argwhere(~np.isfinite(frames))[0]
            raise InputError(
                f"{path}: channel {channel} has NaN or infinite samples at "
                f"{(read + sample) / sound.samplerate:.3f} s. Export the recording again."
            )
        read += len(frames)
        yield frames, len(frames) < _CHUNK
        if len(frames) < _CHUNK:
            return


def _read(sound: soundfile.SoundFile) -> Floats:
    if sound.subtype == "PCM_16":  # NumPy converts several times as fast as libsndfile
        return np.asarray(sound.read(_CHUNK, "int16", always_2d=True) * np.float32(2**-15))
    return np.asarray(sound.read(_CHUNK, "float32", always_2d=True))
