"""Calling a function in a child process, which takes its memory and any crash away with it.

`multiprocessing` would either fork a process that has threads, or run a host program's main
module again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar, cast

from hearwhere.edge.errors import HearwhereError

Result = TypeVar("Result")

_PATIENCE_S = 1200
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"


class ChildCrashedError(HearwhereError):
    """The child gave no answer. The message says how it ended."""


class Child(Generic[Result]):
    """Starts `function(*arguments)` at once. Those must be picklable.

    `variables` are added to its environment.
    """

    def __init__(
        self, function: Callable[..., Result], *arguments: object, **variables: str
    ) -> None:
        call = pickle.dumps((function, arguments))
        words = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        try:
            self._process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | variables
            )
        except OSError as error:
            raise ChildCrashedError(f"a child process cannot start: {error.strerror}") from error
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `result` reports its end
            self._process.stdin.write(call)
            self._process.stdin.flush()

    def result(self) -> Result:
        """Wait for what the function returns, or for the `HearwhereError` that it raises."""
        process = self._process
        assert process.stdout is not None
        deadline = threading.Timer(_PATIENCE_S, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            answer, status = process.stdout.read(), process.wait()
        finally:
            deadline.cancel()
            self.close()
        if status or not answer:
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise ChildCrashedError(f"a child process ended with {how}")
        result = pickle.loads(answer)
        if isinstance(result, HearwhereError):
            raise result
        return cast(Result, result)

    def close(self) -> None:
        """End the child, if it is still there."""
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries print lines of their own
    function, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        result = function(*arguments)
    except HearwhereError as error:
        result = error
    with answer:
        pickle.dump(result, answer)
    os._exit(0)  # ONNX Runtime can crash an Orin at a tidy exit


def _end_with_parent() -> None:
    """The pipe closes however the parent ends."""
    os.read(0, 1)
    os._exit(1)
