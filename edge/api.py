"""The Python API. docs/python.md has examples; `hearwhere.edge.client` reads a running daemon."""

import copy
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hearwhere.edge.capture.audio_file import RATES_HZ
from hearwhere.edge.capture.backlog import backlogged
from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.capture.headings import HeadingWatch
from hearwhere.edge.capture.live import live_blocks
from hearwhere.edge.capture.steps import StepCutter
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.daemon.precompile import load_kernels
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.inference.backend import BACKENDS
from hearwhere.edge.localizer import Health, Localizer, Step
from hearwhere.edge.locate import Locator
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.voices.separated import Separated, Utterance, joined

__all__ = [
    "Health",
    "Hearing",
    "HearwhereError",
    "InputError",
    "Rig",
    "Separated",
    "Source",
    "Step",
    "Utterance",
    "load_rig",
]

FilePath = str | os.PathLike[str]


class Hearing:
    """Follows the sources in one stream, which comes through `feed`, `replay` or `listen`.

    `rate_hz` is that of the frames given to `feed`. With `separate`, each step has `audio`. The
    other options are those of `run`.
    """

    def __init__(
        self,
        rig: Rig | FilePath,
        *,
        rate_hz: int = RATE_HZ,
        method: str = DEFAULT_METHOD,
        model: FilePath | None = None,
        backend: str = "auto",
        keep_steady: bool = False,
        separate: bool = False,
    ) -> None:
        if not RATES_HZ[0] <= rate_hz <= RATES_HZ[1] or rate_hz != int(rate_hz):
            raise InputError(f"rate_hz is {rate_hz}. Give a whole number from 8000 to 192000.")
        if backend not in BACKENDS:
            raise InputError(f"There is no back end {backend!r}. Use one of {', '.join(BACKENDS)}.")
        self.rig = rig if isinstance(rig, Rig) else load_rig(rig)
        options = Options(None if model is None else Path(model), backend)
        self._method, self._keep_steady = load_method(method, self.rig, options), keep_steady
        load_kernels(self.rig, self._method, live=False, separate=separate)
        self._localizer = Localizer(self.rig, self._method, keep_steady, separate)
        self._separate = separate
        self._last_fed: Step | None = None
        self._cutter = StepCutter(self.rig.width, int(rate_hz))
        self._locator: Locator | None = None
        self._headings = HeadingWatch()
        self._width, self._rate_hz, self._source = self.rig.width, int(rate_hz), ""

    def add_pose(self, time: float, x: float, y: float, yaw_deg: float) -> None:
        """Say where the rig is in a fixed frame, at Unix time under `listen` and otherwise at `t`.

        Any thread may call this. It raises `InputError` once headings are plainly not in degrees.
        """
        self._localizer.add_pose(time, x, y, yaw_deg)
        self._headings.add(time, x, y, yaw_deg)

    def feed(self, frames: NDArray[Any], *, last: bool = False) -> list[Step]:
        """The steps that `frames` complete: one for each 64 ms, and with `last` for the rest.

        `frames` is (sample, channel), of any length: floats with full scale 1, int16 or int32.
        """
        self._claim("feed")
        self._cutter.push(self._floats(np.asarray(frames)), last)
        if last:
            self._source = "feed(last=True)"
        steps, ready = [], self._cutter.ready
        while ready:
            block = Block.unbroken(ready.popleft(), len(self.rig.devices), self._rate_hz)
            steps.append(self._localizer.step(block))
        if self._separate and steps:
            self._last_fed = copy.copy(steps[-1])
            self._last_fed.audio = None
        if last and self._last_fed is not None:
            steps = steps or [self._last_fed]  # again, to carry the rest of the sound
            self._finish(steps[-1])
        return steps

    def replay(self, path: FilePath) -> Generator[Step, None, None]:
        """The steps of a recording, as fast as they are asked for."""
        return self._steps("replay()", file_blocks(path, self.rig))

    def listen(self) -> Generator[Step, None, None]:
        """Steps from the rig's devices, without end. Closing the generator releases them.

        With `separate`, a minute of audio waits for a busy caller, who otherwise gets the present.
        """
        blocks = live_blocks(self.rig, lambda: load_kernels(self.rig, self._method, live=True))
        return self._steps("listen()", backlogged(blocks) if self._separate else blocks)

    def utterances(self, path: FilePath | None = None) -> Generator[Utterance, None, None]:
        """Each utterance as it ends, of a recording or else of the rig's devices."""
        if not self._separate:
            raise InputError("Utterances need separation. Make the Hearing with separate=True.")
        return _utterances(self.listen() if path is None else self.replay(path))

    def locate(self, path: FilePath) -> list[Source]:
        """The sources of a clip, from all of its audio. The stream is not affected."""
        self._locator = self._locator or Locator(self.rig, self._method)
        return self._locator(lambda: file_blocks(path, self.rig), self._keep_steady).sources

    def _steps(
        self, source: str, blocks: Generator[Block, None, None]
    ) -> Generator[Step, None, None]:
        with closing(blocks):
            # The last step of a recording carries the rest of the sound, so it must be foreseen.
            foresee = self._separate and source == "replay()"
            marked = _marking_last(blocks) if foresee else ((block, False) for block in blocks)
            for count, (block, last) in enumerate(marked):
                if count == 0:
                    self._claim(source)
                step = self._localizer.step(block)
                if last:
                    self._finish(step)
                yield step

    def _finish(self, step: Step) -> None:
        step.audio = joined([own for own in (step.audio, self._localizer.finish()) if own])

    def _claim(self, source: str) -> None:
        """Tracks and time would otherwise run on from one stream into another."""
        if self._source and not source == self._source == "feed":
            raise InputError(
                f"This Hearing has had its stream, through {self._source}. Make a new one."
            )
        self._source = source

    def _floats(self, frames: NDArray[Any]) -> Floats:
        if frames.ndim != 2 or frames.shape[1] != self._width:
            raise InputError(
                f"The frames' shape is {frames.shape}, but {self.rig.origin} needs (samples, "
                f"{self._width}). Transpose them, or reshape(-1, {self._width}) if interleaved."
            )
        if frames.dtype.kind == "i" and frames.itemsize in (2, 4):
            full_scale = 2.0 ** (8 * frames.itemsize - 1)
            return np.asarray(np.divide(frames, full_scale, dtype=np.float32))
        if frames.dtype.kind != "f":
            raise InputError(f"The frames are {frames.dtype}. Give floats, int16 or int32.")
        floats = frames.astype(np.float32, copy=False)
        if not np.isfinite(floats).all():
            raise InputError("The frames hold NaN or infinity. Give zeros for lost samples.")
        return floats


def _marking_last(blocks: Iterator[Block]) -> Iterator[tuple[Block, bool]]:
    block = next(blocks, None)
    while block is not None:
        following = next(blocks, None)
        yield block, following is None
        block = following


def _utterances(steps: Generator[Step, None, None]) -> Generator[Utterance, None, None]:
    with closing(steps):
        for step in steps:
            yield from step.audio.utterances if step.audio else ()
