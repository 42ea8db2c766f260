"""Lines appended to a file, which rotates within a size cap and only ever holds whole lines."""

import fcntl
import itertools
import math
import os
import stat
from pathlib import Path

import orjson

from hearwhere.edge.errors import InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context, Output
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.outputs.stdout import write_all

_OLDER_FILES = 4
_LIVE_CAP_MB = 500  # a replay ends by itself, and its log is a result to keep whole
_LONGEST_LINE = 1 << 16


class Log(Output):
    """FILE is the newest part, and FILE.1 to FILE.4 are ever older ones."""

    def __init__(self, target: str, context: Context) -> None:
        # Rotating a link would leave the file that it names behind.
        self._path = Path(target).resolve() if Path(target).is_file() else Path(target)
        self._older = [Path(f"{self._path}.{n}") for n in range(1, _OLDER_FILES + 1)]
        cap_mb = context.log_mb or (_LIVE_CAP_MB if context.live else math.inf)
        self._part_bytes = cap_mb * 1e6 / (_OLDER_FILES + 1)
        try:
            for path in (self._path, *(self._older if cap_mb < math.inf else ())):
                _refuse_other_files(path)
            self._descriptor = _open(self._path)
        except BlockingIOError as error:
            raise InputError(f"{target}: another run logs there. Give --log another.") from error
        except OSError as error:
            raise InputError(
                f"{target}: {error.strerror}. Give --log a place you can write."
            ) from error
        self._spool = Spool(target, self._append, context.live)

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""
        self._spool.put(line)

    def close(self) -> None:
        """See `Output`."""
        if self._spool.finish(tries=1):
            os.close(self._descriptor)

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing

    def _append(self, line: bytes) -> None:
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            write_all(self._descriptor, line)
            return
        size = status.st_size
        if status.st_nlink == 0 or size + len(line) > max(self._part_bytes, len(line)):
            self._start_anew(rotate=status.st_nlink > 0)  # someone may delete it to make room
            size = os.fstat(self._descriptor).st_size
        try:
            write_all(self._descriptor, line)
        except BaseException:
            os.ftruncate(self._descriptor, size)  # a full disk takes part of a line
            raise

    def _start_anew(self, rotate: bool) -> None:
        if rotate and self._path.exists():
            chain = [self._path, *self._older]
            last = next((n for n, path in enumerate(chain) if not path.exists()), _OLDER_FILES)
            for n in range(last, 0, -1):
                chain[n - 1].replace(chain[n])
        self._descriptor, old = _open(self._path), self._descriptor
        os.close(old)


def _refuse_other_files(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(4)
            # A power cut can turn all of a part that was just begun into zeros.
            pieces = itertools.chain([start], iter(lambda: file.read(_LONGEST_LINE), b""))
            is_log = b'{"t"'.startswith(start) or not any(map(any, pieces))
        if not is_log:
            raise InputError(f"{path}: exists and is not a log. Give --log another name.")


def _open(path: Path) -> int:
    """A new log is private: it says where people are."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _end_last_line(descriptor)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _end_last_line(descriptor: int) -> None:
    """A power cut can leave half a line, or a run of zeros."""
    size = os.fstat(descriptor).st_size
    tail = os.pread(descriptor, _LONGEST_LINE, max(size - _LONGEST_LINE, 0)).rpartition(b"\n")[2]
    if tail:
        try:
            orjson.loads(tail)
        except orjson.JSONDecodeError:
            os.ftruncate(descriptor, size - len(tail))
            _end_last_line(descriptor)
        else:
            os.write(descriptor, b"\n")
