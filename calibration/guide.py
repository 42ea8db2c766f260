"""Recording live: telling the user where to stand, counting claps, and stopping at enough."""

import logging
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hearwhere.calibration.listening.arrivals import Arrivals, reach_of, time_claps
from hearwhere.calibration.listening.claps import sharpen
from hearwhere.calibration.recordings import LONGEST_S, join_blocks
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.live import live_blocks
from hearwhere.edge.capture.recording import Recorder
from hearwhere.edge.conventions import RATE_HZ, STEP_S, STEP_SAMPLES, Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)

_CHECK_STEPS, _WINDOW_STEPS = 4, 20
_SETTLE_S, _SAME_CLAP_S, _TAIL_S = 0.2, 0.1, 0.4
_PATIENCE_S, _SOFTEST = 30.0, 0.08  # of the loud claps' peak: anything softer is a footstep

Objection = Callable[[Arrivals], str | None]


@dataclass(frozen=True)
class Stage:
    """One thing to do. It ends after `claps`, or with none after the recording's time."""

    words: str
    claps: int = 0
    array: int = 0  # whose microphones count them
    objection: Objection = lambda _: None  # why one clap does not count


class Guide:
    """Takes blocks and says what to do next. It touches no device, clock or file."""

    def __init__(self, rig: Rig, stages: Sequence[Stage]) -> None:
        self._rig, self._stages = rig, list(stages)
        self.blocks: list[Block] = []
        self.seconds = 0.0
        self._count, self._last_clap_s, self._news_s, self._loudest = 0, -1.0, 0.0, 0.0
        _log.info(self._stages[0].words)

    @property
    def done(self) -> bool:
        """Whether all the claps are in, or none has come for half a minute."""
        if not self._stages:
            return self.seconds > self._last_clap_s + _TAIL_S
        return self._stages[0].claps > 0 and self.seconds > self._news_s + _PATIENCE_S

    def hear(self, block: Block) -> None:
        """Take the next block."""
        self.blocks.append(block)
        self.seconds += (1 + block.skipped) * STEP_S
        if not self._stages or len(self.blocks) % _CHECK_STEPS:
            return
        if self._stages[0].claps:
            self._listen(self._stages[0])
        elif self.seconds >= self._news_s + 10:
            self._news_s += 10
            _log.info("  %.0f s", self._news_s)

    def _listen(self, stage: Stage) -> None:
        array, recent = self._rig.arrays[stage.array], self.blocks[-_WINDOW_STEPS:]
        sharp = sharpen(np.hstack([block.samples[array.columns] for block in recent]))
        claps = time_claps(sharp, reach_of(array.mics), either_sign=True)
        began_s = self.seconds - len(recent) * STEP_S
        for index, start_s in enumerate(claps.starts_s):
            if not self._last_clap_s + _SAME_CLAP_S < began_s + start_s < self.seconds - _SETTLE_S:
                continue
            self._last_clap_s = began_s + start_s
            peak = float(np.abs(sharp[:, max(int(start_s * RATE_HZ), 0) :][:, :STEP_SAMPLES]).max())
            self._loudest = max(0.9 * self._loudest, peak)
            if peak < _SOFTEST * self._loudest:
                continue
            self._news_s = self.seconds
            if objection := stage.objection(claps.only(np.array([index]))):
                _log.info("  not counted: %s", objection)
                continue
            self._count += 1
            _log.info("  clap %d of %d", self._count, stage.claps)
            if self._count == stage.claps:
                self._count, self._stages = 0, self._stages[1:]
                _log.info(self._stages[0].words if self._stages else "That is enough.")
                return


def record_live(
    rig: Rig, stages: Sequence[Stage], path: Path, seconds: float | None
) -> tuple[Floats, float]:
    """The audio, which is also kept at `path`, and the Unix time at which it starts.

    Ctrl-C ends the recording early, and it is then solved like any other.
    """
    stops: list[int] = []
    with ExitStack() as stack:
        blocks = stack.enter_context(closing(live_blocks(rig)))
        block = next(blocks)  # so that a device that cannot be opened leaves no file
        recorder = stack.enter_context(closing(Recorder(path, rig)))
        previous = signal.signal(signal.SIGINT, lambda number, _: stops.append(number))
        stack.callback(signal.signal, signal.SIGINT, previous)
        _log.info("Recording to %s. Press Ctrl-C to finish early.", path)
        guide, began = Guide(rig, stages), (block.time or 0.0) - (1 + block.skipped) * STEP_S
        while True:
            try:
                recorder.write(block)
            except OSError as error:
                raise HearwhereError(f"{path}: {error.strerror}. Free some space.") from error
            guide.hear(block)
            if stops or guide.done or guide.seconds >= min(seconds or LONGEST_S, LONGEST_S - 5):
                break
            block = next(blocks)
    return join_blocks(guide.blocks, rig, path), began
