"""What `record` stores: NAME.wav, its rig in NAME.rig.toml, and NAME.events.jsonl.

The events are a header, then a line for each step that is not simply the last one continued.
"""

import errno
import functools
import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from hearwhere.edge.capture.block import Block, Losses
from hearwhere.edge.capture.wav_writer import WavWriter
from hearwhere.edge.conventions import STEP_S, STEP_SAMPLES
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig

RECORDING_VERSION = 1
EVENTS_SUFFIX = ".events.jsonl"
_TIME_SLACK_S = 0.002
_LONGEST_LINE = 1 << 16
_HEADER = re.compile(rb'\s*{\s*"version"\s*:\s*(\d{1,9})\s*}\s*')


@dataclass(frozen=True)
class _Event:
    """All but `skipped` and `gap` hold until the next event."""

    step: int
    skipped: int
    valid: tuple[bool, ...]
    gap: tuple[bool, ...]  # `Block.dropout`, under its stored name
    time: float | None
    losses: Losses
    pose: tuple[float, float, float, float, float] | None
    rate_hz: int

    def apply(self, block: Block, step: int) -> Block:
        first = step == self.step
        time = None if self.time is None else self.time + (step - self.step) * STEP_S
        dropout, skipped = (self.gap, self.skipped) if first else (block.dropout, 0)
        lasting = self.losses, self.pose, self.rate_hz
        return Block(block.samples, self.valid, dropout, time, None, skipped, *lasting)


class Recorder:
    """Writes a new recording, which only its owner can read. `write` may raise `OSError`."""

    def __init__(self, path: Path, rig: Rig) -> None:
        if path.suffix.lower() != ".wav":
            raise InputError(f"{path}: recordings are WAV files. Give a name that ends in .wav.")
        if Path(rig.origin).is_fifo():
            raise InputError(f"{rig.origin}: a pipe cannot be saved with the audio. Give a file.")
        paths = [path, path.with_suffix(EVENTS_SUFFIX), path.with_suffix(".rig.toml")]
        with ExitStack() as undo:
            try:
                audio, self._events, copy = (_create(path, undo) for path in paths)
                os.write(copy, Path(rig.origin).read_bytes())
                os.write(self._events, b'{"version":%d}\n' % RECORDING_VERSION)
                self._wav = WavWriter(audio, rig.width)
            except FileExistsError as error:
                raise InputError(f"{error.filename}: exists. Record to another name.") from error
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}. Record to another place.") from error
            undo.pop_all()
        self._descriptors = audio, self._events, copy
        self._steps = 0  # that the file holds
        self._last: _Event | None = None

    def write(self, block: Block, step: int | None = None) -> None:
        """Store the next block, or the one numbered `step` if some could not be stored."""
        step = self._steps + block.skipped if step is None else step
        pose: Any = block.pose
        event = _Event(
            step,
            step - self._steps,
            block.valid,
            block.dropout,
            block.time,
            block.losses,
            pose,
            block.rate_hz,
        )
        if event.skipped > block.skipped:
            event = replace(event, gap=(True,) * len(block.dropout))
        self._wav.write_at(step * STEP_SAMPLES, block.samples)
        if self._is_news(event):
            _append(self._events, orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))
            self._last = event
        self._steps = step + 1

    def close(self) -> None:
        """The files were whole all along."""
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _is_news(self, event: _Event) -> bool:
        if (last := self._last) is None or event.skipped or any(event.gap):
            return True
        if event.time is not None and last.time is not None:
            predicted = last.time + (event.step - last.step) * STEP_S
            if abs(event.time - predicted) > _TIME_SLACK_S:
                return True
        return event != replace(last, step=event.step, skipped=0, gap=event.gap, time=event.time)


def _create(path: Path, undo: ExitStack) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    undo.callback(path.unlink)
    undo.callback(os.close, descriptor)
    return descriptor


def _append(descriptor: int, line: bytes) -> None:
    size = os.fstat(descriptor).st_size
    if os.pwrite(descriptor, line, size) < len(line):
        os.ftruncate(descriptor, size)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def events_version(path: Path) -> int | None:
    """None unless `path` is a file that begins as a recording's events do."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        header = _HEADER.fullmatch(file.readline(_LONGEST_LINE))
    return None if header is None else int(header[1])


def as_recorded(blocks: Iterable[Block], path: Path, rig: Rig) -> Generator[Block, None, None]:
    """A recording's blocks as they were live, from the events in `path`."""
    events = _read_events(path, len(rig.devices))
    current, coming = None, next(events, None)
    for step, block in enumerate(blocks):
        if coming is not None and coming.step - coming.skipped <= step < coming.step:
            continue
        if coming is not None and coming.step <= step:
            current, coming = coming, next(events, None)
        yield block if current is None else current.apply(block, step)


def _read_events(path: Path, device_count: int) -> Iterator[_Event]:
    adapter, remedy = TypeAdapter(_Event), "Restore it, or move it away to replay the audio alone."
    done = 0
    try:
        if (version := events_version(path)) is None:
            raise InputError(f"{path}: does not hold a recording's events. {remedy}")
        if version != RECORDING_VERSION:
            raise InputError(f"{path}: is of another version. Upgrade hearwhere.")
        with path.open("rb") as file:
            file.readline()
            for line in iter(functools.partial(file.readline, _LONGEST_LINE), b""):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path}: is damaged. {remedy}")
                if line.endswith(b"\n") and line.strip():  # the last may have been cut short
                    event = adapter.validate_json(line)
                    if not len(event.valid) == len(event.gap) == device_count:
                        raise InputError(
                            f"{path}: was recorded from {len(event.valid)} devices, but the rig "
                            f"has {device_count}. Replay it with the rig that is saved beside it."
                        )
                    if not done <= event.step - event.skipped <= event.step or event.rate_hz < 8000:
                        raise InputError(f"{path}: is damaged. {remedy}")
                    done = event.step + 1
                    yield event
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {remedy}") from error
    except ValidationError as error:
        raise InputError(f"{path}: is damaged. {remedy}") from error
