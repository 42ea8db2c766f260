"""The speaker's voice as raw PCM, on stdout, on a named pipe or in a new file."""

import errno
import logging
import os
from pathlib import Path

from hearwhere.edge.conventions import BACKLOG_STEPS, RATE_HZ
from hearwhere.edge.errors import InputError
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.registry import STDOUT_NAMES
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.outputs.stdout import write_all
from hearwhere.edge.outputs.voices.base import LATE_STEPS, AudioOutput, create_private, refusing
from hearwhere.edge.voices.separated import Separated, pcm16

_log = logging.getLogger(__name__)


class Pipe(AudioOutput):
    """Live, a named pipe's readers may come and go. No audio is kept while there is none."""

    def __init__(self, target: str, context: Context) -> None:
        self._path, self._live, self._next = Path(target), context.live, 0
        self._descriptor: int | None = None
        self._is_stdout, self._is_new = target in STDOUT_NAMES, False
        if self._is_stdout:
            if os.isatty(1):
                raise InputError("--speaker-pcm - would fill the terminal. Pipe it to a program.")
            self._descriptor = 1
        else:
            with refusing(self._path, "--speaker-pcm"):
                self._open()
        self._spool = Spool("--speaker-pcm", self._deliver, context.live, BACKLOG_STEPS)

    def play(self, audio: Separated) -> None:
        """See `Output`."""
        if self._spool.broken:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        if not self._live:  # so that the samples keep the recording's time through a dropout
            for first in range(self._next, audio.first, RATE_HZ):
                self._spool.put(bytes(2 * min(audio.first - first, RATE_HZ)))
        self._next = audio.first + len(audio.speaker)
        self._spool.put(pcm16(audio.speaker))

    def close(self) -> None:
        """See `Output`."""
        if self._spool.finish(tries=3) and self._descriptor is not None and not self._is_stdout:
            os.close(self._descriptor)
            if self._is_new and not self._next:
                self._path.unlink(missing_ok=True)

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing or self._spool.waiting > LATE_STEPS

    def _open(self) -> None:
        if not self._path.is_fifo():
            self._descriptor, self._is_new = create_private(self._path), True
            return
        try:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            if not self._live:
                _log.info("Waiting for a reader of %s.", self._path)
                self._descriptor = os.open(self._path, os.O_WRONLY)

    def _deliver(self, pcm: bytes) -> None:
        if self._descriptor is None and self._path.is_fifo():
            self._open()
        if self._descriptor is not None:
            try:
                write_all(self._descriptor, pcm)
                return
            except BrokenPipeError:
                if self._is_stdout or not self._live:
                    raise
                os.close(self._descriptor)
                self._descriptor = None
        raise OSError(errno.ENXIO, f"{self._path} has no reader")
