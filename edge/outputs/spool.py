"""Writing from a side thread, so that a slow disk or reader never holds up the loop."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from hearwhere.edge.errors import HearwhereError

_log = logging.getLogger(__name__)

Item = TypeVar("Item")

_CLOSING_S = 0.15


class Spool(Generic[Item]):
    """Hands items to `deliver`, which may block or raise `OSError`.

    Live, only the newest `depth` items wait, and a failure loses its item and is logged once.
    In replay, items are delivered on the spot, and a failure is raised.
    """

    def __init__(
        self, name: str, deliver: Callable[[Item], object], live: bool, depth: int = 64
    ) -> None:
        self.failing = False
        self.broken = False  # the reader of a pipe has gone for good
        self._name, self._deliver, self._depth = name, deliver, depth
        self._waiting: deque[Item] = deque(maxlen=depth)
        self._closing = False
        self._idle = threading.Lock()  # held while there is nothing to do; cheaper than an Event
        self._thread = threading.Thread(target=self._work, daemon=True) if live else None
        if self._thread is not None:
            self._thread.start()

    @property
    def waiting(self) -> int:
        """How many items have yet to be delivered."""
        return len(self._waiting)

    def put(self, item: Item) -> None:
        """Deliver `item`, or queue it."""
        if self._thread is None:
            try:
                self._deliver(item)
            except BrokenPipeError:
                raise
            except OSError as error:
                raise HearwhereError(f"Cannot write to {self._name}: {error.strerror}.") from error
            return
        if len(self._waiting) == self._depth:
            self._fail("it is not keeping up")
        self._waiting.append(item)
        self._wake()

    def close(self) -> bool:
        """Wait a moment for what is queued; whether `deliver` is done with for good."""
        if self._thread is None:
            return True
        self._closing = True
        self._wake()
        self._thread.join(_CLOSING_S)
        return not self._thread.is_alive()

    def finish(self, tries: int) -> bool:
        """Like `close`, for a file: it waits several times as long, and tells of a loss."""
        if not (done := any(self.close() for _ in range(tries))):
            _log.warning("%s is not keeping up, so its end is lost.", self._name)
        return done

    def _wake(self) -> None:
        if self._idle.locked():
            self._idle.release()

    def _work(self) -> None:
        while self._waiting or not self._closing:
            if not self._waiting:
                self._idle.acquire()
                continue
            try:
                self._deliver(self._waiting.popleft())
            except BrokenPipeError:
                self.broken = True
            except OSError as error:
                self._fail(error.strerror or str(error))
            else:
                if self.failing and not self._waiting:
                    self.failing = False
                    _log.info("Writing to %s works again.", self._name)

    def _fail(self, cause: str) -> None:
        if not self.failing:
            self.failing = True
            _log.warning("Cannot write to %s: %s. Its output is lost meanwhile.", self._name, cause)
