"""The front end: a block in, and each subarray's corrected, healthy channels out."""

import math
from typing import NamedTuple

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, Bools, Floats
from hearwhere.edge.frontend.channels import Corrector, picker
from hearwhere.edge.frontend.monitor import Monitor
from hearwhere.edge.frontend.playback import EchoEstimator
from hearwhere.edge.rig.model import Rig, Subarray


class Channels(NamedTuple):
    """One step of every subarray. The next step may overwrite the arrays."""

    subarrays: tuple[Subarray, ...]  # a new tuple only when a microphone fails or recovers
    samples: list[Floats | None]  # (mic, sample), or None where a subarray has no usable audio
    after_dropout: list[bool]  # True where the samples do not follow the last ones
    echo_bands: dict[int, Bools]  # by subarray, while the robot's own playback can be heard
    top_hz: float  # above it there is no sound, only what resampling has leaked


class FrontEnd:
    """With `whole_rig`, all microphones are one subarray, which keeps those that have failed.

    It is not heard while any are miswired.
    """

    def __init__(self, rig: Rig, whole_rig: bool = False) -> None:
        self._rig, self._whole_rig = rig, whole_rig
        self._corrector = Corrector(rig)
        self.monitor = Monitor(rig)
        self._playback = picker(np.array(rig.playback_columns)) if rig.playback_columns else None
        if whole_rig:
            self.subarrays: tuple[Subarray, ...] = (rig.whole,)
            self._devices = [list(range(len(rig.devices)))]
        else:
            self.subarrays = rig.subarrays
            self._devices = [[subarray.device] for subarray in rig.subarrays]
        self._rows = [picker(subarray.rows) for subarray in self.subarrays]
        self._usable = [True] * len(self.subarrays)
        self.forget()

    def watch(self, block: Block, streaming: bool = True) -> None:
        """Check the block for faults. In a clip, which is not `streaming`, none clears."""
        if self.monitor.check(block, self._corrector.microphones(block.samples), streaming):
            self._leave_out_faults()

    def channels(self, block: Block) -> Channels:
        """The block's microphones, corrected, without those that `watch` has found to be faulty."""
        corrected = self._corrector(self._corrector.microphones(block.samples))
        top_hz = 0.47 * block.rate_hz if block.rate_hz < RATE_HZ else math.inf
        found = Channels(self.subarrays, [], [], {}, top_hz)
        for index, devices in enumerate(self._devices):
            valid, dropout = self._usable[index], False
            for device in devices:
                valid, dropout = valid and block.valid[device], dropout or block.dropout[device]
            samples = corrected[self._rows[index]] if valid else None
            found.samples.append(samples)
            found.after_dropout.append(dropout or not valid)
            if samples is not None and self._playback is not None:
                bands = self._echoes[index].update(block.samples[self._playback], samples)
                if bands is not None:
                    found.echo_bands[index] = bands
        return found

    def rewind(self) -> None:
        """Judge a clip that has been watched to its end, and go back to its start."""
        if self.monitor.conclude():
            self._leave_out_faults()
        self._corrector.restart()

    def forget(self) -> None:
        """Start on other audio, with nothing known of the loudspeaker."""
        self._corrector.restart()
        self._echoes = [EchoEstimator() for _ in self.subarrays]

    def trust_all(self) -> None:
        """Take back the microphones that were left out."""
        self.monitor.clear()
        self._leave_out_faults()

    def _leave_out_faults(self) -> None:
        if self._whole_rig:
            self._usable = [not self.monitor.miswired]
            return
        subarrays = list(self.subarrays)
        for index, whole in enumerate(self._rig.subarrays):
            healthy = whole.only(np.flatnonzero(self.monitor.trusted[whole.rows]))
            self._usable[index] = len(healthy.rows) >= 2
            if self._usable[index] and not np.array_equal(healthy.rows, subarrays[index].rows):
                subarrays[index], self._rows[index] = healthy, picker(healthy.rows)
                self.subarrays = tuple(subarrays)
