"""A rig's listeners: each gets its healthy microphones' samples and gives votes."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.hearing.channels import Corrector, picker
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
    rows: Any = field(init=False)

    def __post_init__(self) -> None:
        self.rows = picker(self.part.rows)

    def follows(self, block: Block) -> bool:
        """Whether it can hear this block. Its listener is told of any gap."""
        valid, gap = not self.deaf, False
        for device in self.devices:
            valid, gap = valid and block.valid[device], gap or block.gap[device]
        if gap or not valid:
            self.listener.restart()
        self.listener.top_hz = 0.47 * block.rate_hz if block.rate_hz < RATE_HZ else math.inf
        return valid


class Ears:
    """The listeners keep their indices; `sensors` is replaced whenever one of them is."""

    def __init__(self, rig: Rig, method: Method, keep_steady: bool = False) -> None:
        self._rig, self._method, self._keep_steady = rig, method, keep_steady
        self._corrector = Corrector(rig)
        self._health = [Health(part.mics) for part in rig.parts]
        self._watched = [
            (part.device, picker(part.rows), health)
            for part, health in zip(rig.parts, self._health, strict=True)
        ]
        self._playback = picker(np.array(rig.playback_columns)) if rig.playback_columns else None
        self._loudest = 0.0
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
        corrected = self._corrector(raw)
        for index, ear in enumerate(self._ears):
            if ear.follows(block):
                samples = corrected[ear.rows]
                heard[index] = ear.listener.hear(samples)
                if self._playback is not None and self._learn_playback(block, ear, samples):
                    heard[index] = ear.playback.sift(heard[index])
        return heard

    def study(self, block: Block) -> None:
        """Learn a clip's background and faults, ahead of hearing it."""
        raw = self._corrector.microphones(block.samples)
        self._watch_health(block, raw, forgiving=False)
        corrected = self._corrector(raw)
        for ear in self._ears:
            if ear.follows(block):
                ear.listener.study(samples := corrected[ear.rows])
                if self._playback is not None:
                    self._learn_playback(block, ear, samples)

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
        self._loudest = 0.0
        self._leave_out_faults()

    def _learn_playback(self, block: Block, ear: _Ear, samples: Floats) -> bool:
        return ear.playback.learn(block.samples[self._playback], samples)

    def _watch_health(self, block: Block, raw: Floats, forgiving: bool) -> None:
        changed, loudest, self._loudest = False, self._loudest, 0.0
        for device, rows, health in self._watched:
            if block.valid[device]:
                changed |= health.check(raw[rows], loudest * (loudest > health.power), forgiving)
            self._loudest = max(self._loudest, health.power)
        if changed:
            self._leave_out_faults()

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
                ear.part, ear.rows, ear.listener = (
                    part,
                    picker(part.rows),
                    self._method.listen(part),
                )
                ear.listener.forget(self._keep_steady)
                self.sensors = self._sensors()

    def _sensors(self) -> Sensors:
        parts, listeners = [ear.part for ear in self._ears], [ear.listener for ear in self._ears]
        return Sensors(self._rig, parts, listeners, self._method.errors)
