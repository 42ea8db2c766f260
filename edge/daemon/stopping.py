"""Ending on a signal. A `KeyboardInterrupt` is a last resort: libraries lose it or crash on it."""

import os
import signal
from collections.abc import Callable
from typing import Any

_PATIENCE_S = 0.4


def leave_on_signals() -> None:
    """For a command's start and end, when nothing is open that could be lost."""
    call_on_signals(lambda: os._exit(0))


def call_on_signals(action: Callable[[], object]) -> None:
    """For a command that ends itself. `action` must be safe at any point of the main thread."""
    _handle(lambda *_: action())


class Stop:
    """Once it listens, a signal asks the loop to end between steps, where every file is whole.

    A loop that is stuck, as on a full pipe, or is compiling, is interrupted a moment later. Further
    signals change nothing, since `timeout` and a closing terminal send two.
    """

    def __init__(self) -> None:
        self.asked = self._interrupted = self._closing = False
        self._earlier: dict[int, Any] = {}

    def listen(self) -> None:
        """Take over the signals."""
        self._earlier = _handle(self._ask)

    def closing(self) -> None:
        """The loop has ended, and outputs are to be closed in peace."""
        self._closing = True
        if self.asked:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def __enter__(self) -> "Stop":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self.closing()
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        return self._interrupted or isinstance(error, KeyboardInterrupt)

    def _ask(self, number: int, frame: object) -> None:
        if not (self.asked or self._closing):
            self.asked = True
            self._earlier[signal.SIGALRM] = signal.signal(signal.SIGALRM, self._interrupt)
            signal.setitimer(signal.ITIMER_REAL, _PATIENCE_S, _PATIENCE_S)

    def _interrupt(self, number: int, frame: object) -> None:
        self._interrupted = True
        raise KeyboardInterrupt


def _handle(handler: Callable[[int, Any], object]) -> dict[int, Any]:
    """Returns the earlier handlers."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    return {number: signal.signal(number, handler) for number in numbers}
