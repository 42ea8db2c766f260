"""A rig's listeners: each gets its healthy microphones' samples and gives votes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.hearing.channels import Corrector
from hearwhere.edge.hearing.health import FAULTS, Health
from hearwhere.edge.hearing.playback import PlaybackGate
from hearwhere.edge.methods.base import Listener, Method, Votes
from hearwhere.edge.rig.model import Part, Rig
from hearwhere.edge.tracking.sensors import Sensors

_log = logging.getLogger(__name__)


@dataclass
class _Ear:
    devices: list[int]
    part: Part  # without the microphones that have failed
    listener: Listener
    playback: PlaybackGate
    deaf: bool = False  # under two microphones are left


class Ears:
    """The listeners keep their indices; `sensors` is replaced whenever one of them is."""

    def __init__(self, rig: Rig, method: Method, keep_steady: bool = False) -> None:
        self._rig, self._method, self._keep_steady = rig, method, keep_steady
        self._corrector = Corrector(rig)
        self._health = [Health(part.mics) for part in rig.parts]
        everyone = Part(0, 0, np.arange(len(rig.mics)), rig.mics, np.eye(3))
        wiring = [(part, [part.device]) for part in rig.parts]
        if method.whole_rig:
            wiring = [(everyone, list(range(len(rig.devices))))]
        self._ears = [
            _Ear(devices, part, method.listen(part), PlaybackGate()) for part, devices in wiring
        ]
        self.sensors = self._sensors()
        self.faults: dict[str, dict[str, str]] = {}  # array, then microphone, to its fault
        self.bad_channels: tuple[int, ...] = ()  # the same, as channels of a recording
        self.forget(keep_steady)

    def hear(self, block: Block, studied: bool = False) -> dict[int, Votes]:
        """Votes by listener, from those that have audio. A `studied` clip's faults are known."""
        heard, raw = {}, self._corrector.microphones(block.samples)
        if not studied:
            self._watch_health(block, raw, forgiving=True)
        for index, ear, samples in self._samples(block, raw):
            heard[index] = ear.listener.hear(samples)
            if (bands := self._own_bands(block, ear, samples)) is not None:
                heard[index] = ear.playback.sift(heard[index], bands)
        return heard

    def study(self, block: Block) -> None:
        """Learn a clip's background and faults, ahead of hearing it."""
        raw = self._corrector.microphones(block.samples)
        self._watch_health(block, raw, forgiving=False)
        for _, ear, samples in self._samples(block, raw):
            ear.listener.study(samples)
            self._own_bands(block, ear, samples)

    def rewind(self) -> None:
        """Go back to the start of the clip."""
        self._corrector.restart()
        for ear in self._ears:
            ear.listener.rewind()

    def forget(self, keep_steady: bool) -> None:
        """Drop what has been learnt of the background and the loudspeaker."""
        self._keep_steady = keep_steady
        self._corrector.restart()
        for ear in self._ears:
            ear.listener.forget(keep_steady)
            ear.playback = PlaybackGate()

    def trust_all(self) -> None:
        """Take back the microphones that were left out."""
        for health in self._health:
            health.clear()
        self._leave_out_faults()

    def _own_bands(self, block: Block, ear: _Ear, samples: Floats) -> Bools | None:
        if not self._rig.playback_columns:
            return None
        playback = block.samples[list(self._rig.playback_columns)].sum(axis=0)
        return ear.playback.own_bands(playback, samples[0])

    def _watch_health(self, block: Block, raw: Floats, forgiving: bool) -> None:
        changed, loudest = False, max(health.power for health in self._health)
        for part, health in zip(self._rig.parts, self._health, strict=True):
            if block.valid[part.device]:
                changed |= health.check(
                    _rows(raw, part), loudest * (loudest > health.power), forgiving
                )
        if changed:
            self._leave_out_faults()

    def _samples(self, block: Block, raw: Floats) -> Iterator[tuple[int, _Ear, Floats]]:
        corrected = self._corrector(raw)
        for index, ear in enumerate(self._ears):
            valid = not ear.deaf
            for device in ear.devices:
                valid &= block.valid[device]
                if block.gap[device] or not valid:
                    ear.listener.restart()
            if valid:
                yield index, ear, _rows(corrected, ear.part)

    def _leave_out_faults(self) -> None:
        faults: dict[str, dict[str, str]] = {}
        channels = []
        for part, health in zip(self._rig.parts, self._health, strict=True):
            name = self._rig.arrays[part.array].name
            first = sum(len(array.mics) for array in self._rig.arrays[: part.array])
            for mic in np.flatnonzero(health.faults):
                number, fault = str(part.rows[mic] - first), FAULTS[health.faults[mic]]
                faults.setdefault(name, {})[number] = fault
                channels.append(int(self._rig.columns[part.rows[mic]]))
                if number not in self.faults.get(name, {}):
                    _log.warning(
                        "Array %r: microphone %s (channel %d of the recording) is %s, and is left "
                        "out. Check its wiring and gain.",
                        *(name, number, channels[-1], fault),
                    )
        self.faults, self.bad_channels = faults, tuple(sorted(channels))
        if self._method.whole_rig:
            return
        for ear, whole, health in zip(self._ears, self._rig.parts, self._health, strict=True):
            part = whole.only(np.flatnonzero(health.faults == 0))
            ear.deaf = len(part.rows) < 2
            if not ear.deaf and not np.array_equal(part.rows, ear.part.rows):
                ear.part, ear.listener = part, self._method.listen(part)
                ear.listener.forget(self._keep_steady)
                self.sensors = self._sensors()

    def _sensors(self) -> Sensors:
        parts, listeners = [ear.part for ear in self._ears], [ear.listener for ear in self._ears]
        return Sensors(self._rig, parts, listeners, self._method.errors)


def _rows(samples: Floats, part: Part) -> Floats:
    return samples if len(part.rows) == len(samples) else samples[part.rows]
