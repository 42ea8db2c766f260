"""Capture from all of a rig's devices, lined up in time, through whatever befalls them."""

import logging
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing

import numpy as np

from hearwhere.edge.capture import clock
from hearwhere.edge.capture.block import Block, Losses
from hearwhere.edge.capture.reader import Reader
from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)

# Waits are counted in slices, so that a freeze of the whole process is not held against a device.
_SLICE_S, _PATIENCE, _PATIENCE_AT_START = 0.1, 3, 10
_CATCH_UP_S, _MOST_LAG_S = 0.3, 1.2


def live_blocks(
    rig: Rig, before_start: Callable[[], None] = lambda: None
) -> Generator[Block, None, None]:
    """Blocks as they are captured. They keep coming, marked invalid, while devices are lost.

    `before_start` runs once the devices are open and checked, for slow set-up.
    """
    for array in rig.arrays:
        if rig.devices[array.device].name is None:
            raise InputError(
                f"{rig.origin}: array {array.name!r} has no device. Add one that "
                "`edge-localize devices` lists, or replay a file with --input."
            )
    changed = threading.Condition(threading.Lock())
    with ExitStack() as stack:
        readers = [
            stack.enter_context(closing(Reader(device, rig.origin, changed)))
            for device in rig.devices
        ]
        before_start()
        for reader in readers:
            stack.callback(reader.stop)
            reader.start()
        with changed:
            mixer = _Mixer(rig, readers, changed)
        while True:
            with changed:
                block = mixer.next_block()
            yield block


class _Mixer:
    """The first device that has audio sets the pace, or else the clock. Call with the lock held."""

    def __init__(self, rig: Rig, readers: list[Reader], changed: threading.Condition) -> None:
        self._rig, self._readers, self._changed = rig, readers, changed
        self._dropped = 0
        self._first = True
        self._wait(lambda: [r for r in readers if not (r.timeline or r.fault)], _PATIENCE_AT_START)
        starts = [reader.timeline.start for reader in readers if reader.timeline]
        self._begins = max(starts, default=clock.now())  # the next step, on the monotonic clock

    def next_block(self) -> Block:
        self._wait(self._awaited, _PATIENCE)
        skipped = self._skip()
        while not self._any_whole() and (early := self._begins + STEP_S - clock.now()) > 0:
            clock.wait(self._changed, early)
        if skipped:
            self._wait(self._awaited, _PATIENCE)
        samples = np.zeros((self._rig.width, STEP_SAMPLES), np.float32)
        valid, dropout, ended = [], [], None
        for reader, device in zip(self._readers, self._rig.devices, strict=True):
            if (timeline := reader.timeline) is None:
                taken = False, True
            else:
                cursor = timeline.align(self._begins)
                taken = timeline.take(samples[device.columns])
                if taken[0] and ended is None:
                    ended = timeline.start + (cursor + STEP_SAMPLES) / RATE_HZ
            valid.append(taken[0])
            dropout.append(taken[1] and not self._first)
        self._begins = ended = self._begins + STEP_S if ended is None else ended
        self._first = False
        unix, losses = ended + time.time() - clock.now(), self._losses(valid, skipped)
        rates = (reader.timeline.rate_hz for reader in self._readers if reader.timeline)
        facts = unix, ended, skipped, losses, None, min(rates, default=RATE_HZ)
        return Block(samples, tuple(valid), tuple(dropout), *facts)

    def _awaited(self) -> list[Reader]:
        """The devices that should yet deliver the next step."""
        awaited, leading = [], True
        for reader in self._readers:
            if (timeline := reader.timeline) is None:
                continue
            if leading and reader.fault is None and (timeline.cursor or 0) > 0:
                # The leader never slips: the others follow its clock.
                self._begins = timeline.start + (timeline.cursor or 0) / RATE_HZ
                leading = False
            if timeline.align(self._begins) + STEP_SAMPLES > timeline.written and not reader.fault:
                awaited.append(reader)
        return awaited

    def _wait(self, awaited: Callable[[], list[Reader]], slices: int) -> None:
        while late := awaited():
            if slices:
                frozen_after = clock.now() + 3 * _SLICE_S
                slices -= not clock.wait(self._changed, _SLICE_S) and clock.now() < frozen_after
            else:
                for reader in late:
                    reader.lose(reader.silence())

    def _any_whole(self) -> bool:
        timelines = (reader.timeline for reader in self._readers if reader.timeline)
        return any(timeline.whole(timeline.align(self._begins)) for timeline in timelines)

    def _skip(self) -> int:
        """Jump to the present, if the loop is far behind or has only lost audio to catch up on."""
        lag_s = clock.now() - self._begins - STEP_S
        if lag_s < _CATCH_UP_S or (lag_s < _MOST_LAG_S and self._any_whole()):
            return 0
        skipped = int(lag_s / STEP_S)
        self._begins += skipped * STEP_S
        for reader in self._readers:
            if reader.timeline is not None:
                reader.timeline.align(self._begins)
        if any(reader.fault is None for reader in self._readers):
            _log.warning("Dropped %.1f s of audio to catch up.", skipped * STEP_S)
        return skipped

    def _losses(self, valid: list[bool], skipped: int) -> Losses:
        lost = tuple(reader.name for reader in self._readers if reader.fault)
        if len(lost) < len(valid):
            self._dropped += skipped + (valid.count(False) > len(lost))
        overruns = sum(reader.overruns for reader in self._readers)
        return Losses(overruns, round(self._dropped * STEP_S, 3), lost)
