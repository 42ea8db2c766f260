"""ROS 2 messages to a new MCAP file, or to one an hour in a folder."""

import itertools
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import orjson

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context, Output
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.ros.bag import Bag

_log = logging.getLogger(__name__)

_LIVE_FLUSH_S, _REPLAY_FLUSH_S = 1.0, 30.0  # of audio; each flush adds to an index held in memory
_PART_S, _RETRY_S = 3600.0, 1.0
_CLOSING_TRIES = 6  # a file without its index is worth a longer wait than a few lines are


class Mcap(Output):
    """A file that fails is left as it is, since nothing after a torn chunk could be read."""

    def __init__(self, target: str, context: Context) -> None:
        self._target, self._context = Path(target), context
        self._in_parts = self._target.is_dir() or target.endswith("/")
        self._next_part_at = _PART_S
        self._failure: OSError | None = None
        try:
            self._start()
        except FileExistsError as error:
            raise InputError(f"{target}: exists. Give --mcap a new name, or a folder.") from error
        except OSError as error:
            raise InputError(
                f"{target}: {error.strerror}. Give --mcap a place you can write."
            ) from error
        self._spool = Spool(target, self._add, context.live)

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""
        self._spool.put(line)

    def close(self) -> None:
        """See `Output`."""
        if self._spool.finish(_CLOSING_TRIES):
            try:
                self._finish()
            except OSError as error:
                message = f"Cannot finish {self._path}: {error.strerror}. It has no index."
                if not self._context.live:
                    raise HearwhereError(message) from error
                _log.warning("%s", message)

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing

    def _start(self) -> None:
        self._path = self._new_part() if self._in_parts else self._target
        # It is private: it says where people are.
        self._file = open(self._path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
        flush_s = _LIVE_FLUSH_S if self._context.live else _REPLAY_FLUSH_S
        self._bag, self._failure = Bag(self._file, self._context.rig, flush_s), None

    def _new_part(self) -> Path:
        name = time.strftime("hearwhere-%Y%m%dT%H%M%SZ", time.gmtime())
        paths = (self._target / f"{name}{f'_{n}' if n else ''}.mcap" for n in itertools.count())
        return next(path for path in paths if not os.path.lexists(path))

    def _add(self, text: bytes) -> None:
        line = orjson.loads(text)
        due = self._in_parts and line["t"] > self._next_part_at
        if self._failure is not None and not due:
            raise self._failure.with_traceback(None)
        try:
            if due:
                self._next_part_at = line["t"] + _PART_S
                self._finish()
                self._start()
                self._file.flush()  # so that a disk which is still full is not taken for mended
            self._bag.add(line, text.decode().rstrip(), line.get("time", line["t"]))
        except OSError as error:
            self._failure, self._next_part_at = error, line["t"] + _RETRY_S
            with suppress(OSError):
                self._file.close()
            with suppress(OSError):
                if self._in_parts and self._bag.empty and self._file.name == str(self._path):
                    self._path.unlink()
            raise

    def _finish(self) -> None:
        if self._failure is None:
            with self._file:
                self._bag.finish()
            if self._bag.empty:  # the run never began, and its next try needs the name
                self._path.unlink(missing_ok=True)
