"""Reading a device with a short buffer from a process of its own, which holds the audio instead.

A Jetson's I2S driver holds 32 KiB, which is 11 ms of sixteen channels. A thread cannot promise
that pace: one garbage collection keeps the interpreter's lock for longer.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any, cast

from hearwhere.edge.capture.pcm import WANTED_BUFFER_S, Overrun, Pcm, Request
from hearwhere.edge.errors import HearwhereError

_READS_PER_BUFFER, _LEAST_PAUSE_S = 8, 0.002  # the rest of the buffer is slack for a late wake-up
_PRIORITY = 10  # the service's LimitRTPRIO; interrupt threads have 50
_PIPE_BYTES = 1 << 20  # an answer must fit, or the relay would wait for the daemon to take it


class Relay:
    """Stands in for a `Pcm`, and starts the process that has the real one."""

    def __init__(self, request: Request) -> None:
        self._name = request.name
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd="/",  # -m would import from the user's folder
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=_PIPE_BYTES,
        )
        try:
            self._ask(request)
        except BaseException:
            self.close()
            raise

    def read(self, wanted: int) -> tuple[bytes, float] | None:
        """See `Pcm`."""
        return cast(tuple[bytes, float] | None, self._ask(wanted))

    def close(self) -> None:
        """See `Pcm`."""
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _ask(self, question: Request | int) -> Any:
        try:
            _send(question, cast(IO[bytes], self._process.stdin))
            answer = pickle.load(cast(IO[bytes], self._process.stdout))
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise HearwhereError(
                f"The process that reads {self._name} has ended. If that recurs, run "
                "`edge-localize doctor`."
            ) from error
        if isinstance(answer, Exception):
            raise answer
        return answer


class _Backlog:
    """The frames that have left the driver. It overruns as the buffer that we asked for would."""

    def __init__(self, pcm: Pcm) -> None:
        self._pcm, self._data, self._ended = pcm, bytearray(), 0.0
        self._frame_bytes = pcm.granted["channels"] * pcm.granted["physical_bits"] // 8
        self._bytes_per_s = self._frame_bytes * pcm.granted["rate"]
        self._fault: Exception | None = None

    def fill(self) -> None:
        try:
            if captured := self._pcm.read(self._pcm.granted["buffer_size"]):
                self._data += captured[0]
                self._ended = captured[1]
            if len(self._data) > WANTED_BUFFER_S * self._bytes_per_s:
                raise Overrun
        except (Overrun, HearwhereError) as fault:
            self._fault = fault
            self._data.clear()

    def take(self, wanted: int) -> tuple[bytes, float] | Exception | None:
        if self._fault is not None:
            fault, self._fault = self._fault, None
            self._data.clear()
            return fault
        taken = bytes(self._data[: wanted * self._frame_bytes])
        del self._data[: len(taken)]
        return (taken, self._ended - len(self._data) / self._bytes_per_s) if taken else None


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(questions: IO[bytes], answers: IO[bytes]) -> None:
    try:
        pcm = Pcm(pickle.load(questions))
    except HearwhereError as fault:
        _send(fault, answers)
        return
    backlog, pause_s = _Backlog(pcm), None  # capture starts with the first question
    _send(None, answers)
    while True:
        asked = select.select([questions], [], [], pause_s)[0]
        backlog.fill()
        if asked:
            _send(backlog.take(pickle.load(questions)), answers)
        pause_s = max(pcm.buffer_s / _READS_PER_BUFFER, _LEAST_PAUSE_S)


def _main() -> None:
    # The daemon finishes its step on these. This process ends when the daemon's pipe closes.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(PermissionError):  # root and the service may, and most other users may not
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
    with suppress(EOFError):
        _serve(sys.stdin.buffer, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
