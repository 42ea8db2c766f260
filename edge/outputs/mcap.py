"""ROS 2 messages to a new MCAP file, or to one an hour in a folder, within a size cap."""

import logging
import math
import os
from contextlib import suppress
from pathlib import Path

import orjson

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import PARTS, Context, Output
from hearwhere.edge.outputs.mcap_parts import Parts
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.ros.bag import Bag

_log = logging.getLogger(__name__)

_CAPPED_FLUSH_S, _REPLAY_FLUSH_S = 1.0, 30.0  # of audio; each flush adds to an index in memory
_PART_S, _RETRY_S = 3600.0, 1.0
_FULL = 0.9  # of a part; the rest is for its index
_CLOSING_TRIES = 6  # a file without its index is worth a longer wait than a few lines are


class Mcap(Output):
    """A single file that is full takes the name of a part, and a new one begins under its own.

    A file that fails is left as it is, since nothing after a torn chunk could be read.
    """

    def __init__(self, target: str, context: Context) -> None:
        self._target, self._context = Path(target), context
        self._in_folder = self._target.is_dir() or target.endswith("/")
        if self._in_folder:
            self._parts = Parts(self._target, "hearwhere")
        else:
            self._parts = Parts(self._target.parent, self._target.stem)
        self._part_bytes, self._next_part_at = context.part_bytes(context.mcap_mb), _PART_S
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
        self._path = self._parts.new_name() if self._in_folder else self._target
        mode = self._context.file_mode
        self._file = open(self._path, "xb", opener=lambda path, flags: os.open(path, flags, mode))  # noqa: SIM115
        part, flush_s = None, _REPLAY_FLUSH_S
        if self._part_bytes < math.inf:
            part, flush_s = self._parts.make_room((PARTS - 1) * self._part_bytes), _CAPPED_FLUSH_S
        self._bag, self._failure = Bag(self._file, self._context.rig, flush_s, part), None

    def _add(self, text: bytes) -> None:
        line = orjson.loads(text)
        full = self._failure is None and self._file.tell() > _FULL * self._part_bytes
        due = full or (self._in_folder and line["t"] > self._next_part_at)
        if self._failure is not None and not due:
            raise self._failure.with_traceback(None)
        try:
            if due:
                self._next_part_at = line["t"] + _PART_S
                self._finish()
                if not self._in_folder and self._path.exists():
                    self._path.rename(self._parts.new_name())
                self._start()
                self._file.flush()  # so that a disk which is still full is not taken for mended
            self._bag.add(line, text.decode().rstrip(), line.get("time", line["t"]))
        except OSError as error:
            self._failure, self._next_part_at = error, line["t"] + _RETRY_S
            with suppress(OSError):
                self._file.close()
            with suppress(OSError):
                if self._in_folder and self._bag.empty and self._file.name == str(self._path):
                    self._path.unlink()
            raise

    def _finish(self) -> None:
        if self._failure is None:
            with self._file:
                self._bag.finish()
            if self._bag.empty:  # the run never began, and its next try needs the name
                self._path.unlink(missing_ok=True)
