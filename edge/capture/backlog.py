"""Keeping live audio for a caller that is busy for seconds, as a speech recognizer is."""

import logging
import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import BACKLOG_STEPS, STEP_S

_log = logging.getLogger(__name__)


def backlogged(
    blocks: Generator[Block, None, None], depth: int = BACKLOG_STEPS
) -> Generator[Block, None, None]:
    """`blocks`, which a side thread takes as they come. Past `depth`, the oldest are dropped."""
    backlog, last, dropped = _Backlog(blocks, depth), 0, 0
    with closing(backlog):
        while numbered := backlog.take():
            number, block = numbered
            if lost := number - last - 1 - block.skipped:
                _log.warning(
                    "Dropped %.1f s of audio that was not asked for in time.", lost * STEP_S
                )
                dropout = (True,) * len(block.dropout)
                block = replace(block, skipped=block.skipped + lost, dropout=dropout)
            last, dropped = number, dropped + lost
            if dropped:
                dropped_s = round(block.losses.dropped_s + dropped * STEP_S, 3)
                block.losses = replace(block.losses, dropped_s=dropped_s)
            yield block


class _Backlog:
    def __init__(self, blocks: Generator[Block, None, None], depth: int) -> None:
        self._waiting: deque[tuple[int, Block]] = deque(maxlen=depth)  # each with its step's number
        self._changed, self._ended = threading.Condition(), False
        self._fault: Exception | None = None
        self._thread = threading.Thread(target=self._fill, args=(blocks,), daemon=True)
        self._thread.start()

    def take(self) -> tuple[int, Block] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            if not self._waiting and self._fault is not None:
                raise self._fault
            return self._waiting.popleft() if self._waiting else None

    def close(self) -> None:
        self._ended = True
        self._thread.join()

    def _fill(self, blocks: Generator[Block, None, None]) -> None:
        number = 0
        try:
            with closing(blocks):
                for block in blocks:
                    number += block.skipped + 1
                    with self._changed:
                        self._waiting.append((number, block))
                        self._changed.notify()
                    if self._ended:
                        break
        except Exception as fault:  # which is the caller's to handle
            self._fault = fault
        with self._changed:
            self._ended = True
            self._changed.notify()
