"""Keeping messages from holding up the loop, or from filling a journal."""

import functools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.outputs.stdout import write_all

_QUIET_S = 10.0
_REMEMBERED = 64


class _Patient(logging.Handler):
    """Writes to stderr from a side thread, and does not soon repeat itself."""

    def __init__(self) -> None:
        super().__init__()
        self.spool = Spool("stderr", functools.partial(write_all, 2), live=True)
        self._said: dict[tuple[object, ...], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        names = (str(value) for value in record.args or () if not isinstance(value, float))
        key, now = (record.msg, *names), time.monotonic()
        if now > self._said.get(key, -_QUIET_S) + _QUIET_S:
            if len(self._said) > _REMEMBERED:
                self._said.clear()
            self._said[key] = now
            self.spool.put(f"{self.format(record)}\n".encode(errors="replace"))


@contextmanager
def patient_messages() -> Iterator[None]:
    """Within this, the package's messages never wait for a reader."""
    logger, handler = logging.getLogger("hearwhere"), _Patient()
    usual, logger.handlers = logger.handlers, [handler]
    try:
        yield
    finally:
        logger.handlers = usual
        handler.spool.close()
