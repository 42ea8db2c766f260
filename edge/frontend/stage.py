"""The front end: a block in, and each subarray's corrected, healthy channels out."""

import logging
import math
from typing import NamedTuple

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, Bools, Floats
from hearwhere.edge.frontend.channels import Corrector, picker
from hearwhere.edge.frontend.health import FAULTS, Health
from hearwhere.edge.frontend.playback import EchoEstimator
from hearwhere.edge.rig.model import Rig, Subarray

_log = logging.getLogger(__name__)


class Channels(NamedTuple):
    """One step of every subarray. The next step may overwrite the arrays."""

    subarrays: tuple[Subarray, ...]  # a new tuple only when a microphone fails or recovers
    samples: list[Floats | None]  # (mic, sample), or None where a subarray has no usable audio
    after_dropout: list[bool]  # True where the samples do not follow the last ones
    echo_bands: dict[int, Bools]  # by subarray, while the robot's own playback can be heard
    top_hz: float  # above it there is no sound, only what resampling has leaked


class FrontEnd:
    """With `whole_rig`, all microphones are one subarray, which keeps those that have failed."""

    def __init__(self, rig: Rig, whole_rig: bool = False) -> None:
        self._rig, self._whole_rig = rig, whole_rig
        self._corrector = Corrector(rig)
        self._health = [Health(subarray.mics) for subarray in rig.subarrays]
        self._watched = [
            (subarray.device, picker(subarray.rows), health)
            for subarray, health in zip(rig.subarrays, self._health, strict=True)
        ]
        self._playback = picker(np.array(rig.playback_columns)) if rig.playback_columns else None
        self._loudest = 0.0
        if whole_rig:
            self.subarrays: tuple[Subarray, ...] = (rig.whole,)
            self._devices = [list(range(len(rig.devices)))]
        else:
            self.subarrays = rig.subarrays
            self._devices = [[subarray.device] for subarray in rig.subarrays]
        self._rows = [picker(subarray.rows) for subarray in self.subarrays]
        self._usable = [True] * len(self.subarrays)
        self.faults: dict[str, dict[str, str]] = {}  # array, then microphone, to its fault
        self.bad_channels: tuple[int, ...] = ()  # the same, as channels of a recording
        self.forget()

    def watch(self, block: Block, forgiving: bool = True) -> None:
        """Check the block's channels for faults. Only if `forgiving` can a fault clear."""
        raw = self._corrector.microphones(block.samples)
        changed, loudest, self._loudest = False, self._loudest, 0.0
        for device, rows, health in self._watched:
            if block.valid[device]:
                changed |= health.check(raw[rows], loudest * (loudest > health.power), forgiving)
            self._loudest = max(self._loudest, health.power)
        if changed:
            self._leave_out_faults()

    def channels(self, block: Block) -> Channels:
        """The block's microphones, corrected, without those that `watch` has found to be faulty."""
        corrected = self._corrector(self._corrector.microphones(block.samples))
        top_hz = 0.47 * block.rate_hz if block.rate_hz < RATE_HZ else math.inf
        found = Channels(self.subarrays, [], [], {}, top_hz)
        for index, devices in enumerate(self._devices):
            valid, dropout = self._usable[index], False
            for device in devices:
                valid, dropout = valid and block.valid[device], dropout or block.gap[device]
            samples = corrected[self._rows[index]] if valid else None
            found.samples.append(samples)
            found.after_dropout.append(dropout or not valid)
            if samples is not None and self._playback is not None:
                bands = self._echoes[index].update(block.samples[self._playback], samples)
                if bands is not None:
                    found.echo_bands[index] = bands
        return found

    def rewind(self) -> None:
        """Go back to the start of a clip."""
        self._corrector.restart()

    def forget(self) -> None:
        """Start on other audio, with nothing known of the loudspeaker."""
        self._corrector.restart()
        self._echoes = [EchoEstimator() for _ in self.subarrays]

    def trust_all(self) -> None:
        """Take back the microphones that were left out."""
        for health in self._health:
            health.clear()
        self._loudest = 0.0
        self._leave_out_faults()

    def _leave_out_faults(self) -> None:
        self._name_faults()
        if self._whole_rig:
            return
        subarrays = list(self.subarrays)
        for index, (whole, health) in enumerate(
            zip(self._rig.subarrays, self._health, strict=True)
        ):
            healthy = whole.only(np.flatnonzero(health.faults == 0))
            self._usable[index] = len(healthy.rows) >= 2
            if self._usable[index] and not np.array_equal(healthy.rows, subarrays[index].rows):
                subarrays[index], self._rows[index] = healthy, picker(healthy.rows)
                self.subarrays = tuple(subarrays)

    def _name_faults(self) -> None:
        faults: dict[str, dict[str, str]] = {}
        channels = []
        for subarray, health in zip(self._rig.subarrays, self._health, strict=True):
            name = self._rig.arrays[subarray.array].name
            first = sum(len(array.mics) for array in self._rig.arrays[: subarray.array])
            for mic in np.flatnonzero(health.faults):
                number, fault = str(subarray.rows[mic] - first), FAULTS[health.faults[mic]]
                faults.setdefault(name, {})[number] = fault
                channels.append(int(self._rig.columns[subarray.rows[mic]]))
                if number not in self.faults.get(name, {}):
                    _log.warning(
                        "Array %r: microphone %s (channel %d of the recording) is %s, and is left "
                        "out. Check its wiring and gain.",
                        *(name, number, channels[-1], fault),
                    )
        self.faults, self.bad_channels = faults, tuple(sorted(channels))
