"""Lines appended to a file, which rotates within a size cap and only ever holds whole lines."""

import math
import os
import stat
from pathlib import Path

from hearwhere.edge.errors import InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import PARTS, Context, Output
from hearwhere.edge.outputs.log_file import check_is_log, open_log
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.outputs.stdout import write_all


class Log(Output):
    """FILE is the newest part, and FILE.1 to FILE.4 are ever older ones."""

    def __init__(self, target: str, context: Context) -> None:
        # Rotating a link would leave the file that it names behind.
        self._path = Path(target).resolve() if Path(target).is_file() else Path(target)
        self._older = [Path(f"{self._path}.{n}") for n in range(1, PARTS)]
        self._part_bytes = context.part_bytes(context.log_mb)
        self._mode = context.file_mode
        try:
            for path in self._older if self._part_bytes < math.inf else ():
                check_is_log(path)
            self._descriptor = open_log(self._path, self._mode)
        except FileExistsError as error:
            raise InputError(
                f"{error.filename}: exists and is not a log. Give --log another name."
            ) from error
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
        if size == 0:  # the first line marks the file as ours, so it must outlast a power cut
            os.fdatasync(self._descriptor)

    def _start_anew(self, rotate: bool) -> None:
        if rotate and self._path.exists():
            chain = [self._path, *self._older]
            last = next((n for n, path in enumerate(chain) if not path.exists()), PARTS - 1)
            for path in chain[: last + 1]:
                check_is_log(path)
            for n in range(last, 0, -1):
                chain[n - 1].replace(chain[n])
        self._descriptor, old = open_log(self._path, self._mode), self._descriptor
        os.close(old)
