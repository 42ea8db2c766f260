"""JSON lines, to stdout and to a log."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.locate import Located

LINE_VERSION = 1


def step_line(step: Step) -> bytes:
    """The line for one step of `run`."""
    fields: dict[str, Any] = {"t": step.t}
    if step.time is not None:
        fields["time"] = round(step.time, 4)
    return _line(fields, step)


def clip_line(file: str, located: Located) -> bytes:
    """The line for one clip of `locate`."""
    return _line({"file": os.fsencode(file).decode(errors="replace")}, located)


def _line(fields: dict[str, Any], result: Step | Located) -> bytes:
    fields["sources"] = result.sources
    if result.faults:
        fields["faults"] = result.faults
    fields["version"] = LINE_VERSION
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


class LineWriter:
    """Writes each line at once and whole."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name

    def write(self, line: bytes) -> None:
        """A closed pipe raises `BrokenPipeError`, which is not a fault."""
        try:
            self._stream.write(line)
            self._stream.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise HearwhereError(f"Cannot write to {self._name}: {error.strerror}.") from error


def open_log(path: Path) -> BinaryIO:
    """Open for appending, on a fresh line. A new log is private: it says where people are."""
    try:
        log = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab", 0)
        if log.seekable() and (size := log.seek(0, os.SEEK_END)):
            if os.pread(log.fileno(), 1, 0) != b"{":
                log.close()
                raise InputError(f"{path}: exists and is not a log. Give --log another name.")
            if os.pread(log.fileno(), 1, size - 1) != b"\n":
                log.write(b"\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give --log a place you can write.") from error
    return log
