"""Lines on the standard output."""

import errno
import functools
import os
import select

from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Output
from hearwhere.edge.outputs.spool import Spool

_DEPTH = 16  # a reader that wakes from a stall wants today's lines


def write_all(descriptor: int, data: bytes) -> None:
    """Python's buffered files are no use here: one that is stuck would hang the exit."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class Stdout(Output):
    """A closed pipe raises `BrokenPipeError`, which is not a fault."""

    def __init__(self, live: bool = False) -> None:
        self._spool = Spool("stdout", functools.partial(write_all, 1), live, _DEPTH)

    def put(self, line: bytes) -> None:
        """Write a line, whole."""
        if self._spool.broken:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))  # click goes by errno
        self._spool.put(line)

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""
        self.put(line)

    def close(self) -> None:
        """See `Output`."""
        self._spool.close()

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing
