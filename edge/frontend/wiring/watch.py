"""When to check a subarray's wiring: on its first speech, after a dropout, and seldom otherwise."""

import math

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Bools, Floats
from hearwhere.edge.frontend.wiring.diagnosis import EVIDENCE, diagnose
from hearwhere.edge.frontend.wiring.miswiring import Miswiring
from hearwhere.edge.rig.model import Rig, Subarray

_FIRST_CHECK, _WINDOW = 36, 96  # steps of sound: 2.3 s and 6.1 s
_SHORTEST_CLIP = 8
_REST = 2812  # steps: three minutes
_HANGOVER = 12  # steps that are kept after a sound, for its decay and the background
_ACTIVE, _FLOOR_RISE = 2.0, 1.02  # power over the floor; the floor's rise in a step
_SOUND_WINDOWS = 2  # in a row, which clear a fault


class WiringWatch:
    """Gathers a window of sound, has it diagnosed, and rests if all is well."""

    def __init__(self, rig: Rig, subarray: Subarray) -> None:
        self._rig, self._subarray = rig, subarray
        self._window = np.empty((len(subarray.rows), _WINDOW, STEP_SAMPLES), np.float32)
        self.clear()

    def clear(self) -> None:
        """Forget the verdict."""
        self.verdict: Miswiring | None = None  # None unless something is wrong
        self.restart(np.ones(len(self._window), bool))

    def restart(self, working: Bools | None = None) -> None:
        """The wiring may have changed. `working` are the microphones to judge from now on."""
        if working is not None:
            self._working = np.flatnonzero(working)
        self._floor, self._kept, self._hangover, self._rest = math.inf, 0, 0, 0
        self._hurried = True  # until the first window has been judged
        self._doubt = 1  # sound windows that it takes to clear the verdict

    def hear(self, samples: Floats, rate_hz: int, streaming: bool) -> bool:
        """Take in a step's raw samples (mic, sample); whether `verdict` changed.

        In a clip, which is not `streaming`, there is no hurry, and a fault never clears.
        """
        if self._rest:
            self._rest -= 1
            return False
        if len(self._working) < 2 or samples.shape[1] < STEP_SAMPLES:
            return False
        line = samples[self._working[0]]
        changes = line[1::4] - line[::4]  # without the rumble that can outweigh speech
        power = float(changes @ changes)
        self._hangover = _HANGOVER if power > _ACTIVE * self._floor else self._hangover - 1
        self._floor = min(power + 1e-12, _FLOOR_RISE * self._floor)
        if self._hangover <= 0:
            return False
        self._window[:, self._kept] = samples
        self._kept, self._rate_hz = self._kept + 1, rate_hz
        if self._kept == _WINDOW:
            return self._judge(streaming)
        return self._kept == _FIRST_CHECK and streaming and self._hurried and self._glance()

    def conclude(self) -> bool:
        """Judge what is left of a clip; whether `verdict` changed."""
        changed = self._kept >= _SHORTEST_CLIP and self.verdict is None and self._judge(False)
        self._kept = 0
        return changed

    def _glance(self) -> bool:
        """Part of a window shows a plain fault, or that copies and signs were put right."""
        if (verdict := self.verdict) is None:
            return self._adopt(self._diagnose(1.5 * EVIDENCE))
        if self._doubt == 1 and not (verdict.late_us.any() or verdict.swapped.any()):
            found = self._diagnose(EVIDENCE)
            if found is not None and not found.faults:
                self.verdict = None
        return self.verdict is None

    def _judge(self, streaming: bool) -> bool:
        # A fault that has been found stands on less evidence, so that it does not come and go.
        found = self._diagnose(EVIDENCE if self.verdict is None else EVIDENCE / 2)
        self._kept, self._hurried, changed = 0, found is None, self._adopt(found)
        if found is not None and not found.faults and self.verdict is not None and streaming:
            self._doubt -= 1
            if self._doubt == 0:
                self.verdict, changed = None, True
        if found is not None and (self.verdict is None or not streaming):
            self._rest = _REST
        return changed

    def _adopt(self, found: Miswiring | None) -> bool:
        if found is None or not found.faults:
            return False
        self._doubt, old = _SOUND_WINDOWS, self.verdict
        if old is None or (found.certain and (not old.certain or found.faults != old.faults)):
            self.verdict = found
        return self.verdict is not old

    def _diagnose(self, evidence: float) -> Miswiring | None:
        working = self._working
        samples = self._window[working, : self._kept].reshape(len(working), -1)
        found = diagnose(samples, self._rig, self._subarray.only(working), self._rate_hz, evidence)
        return found and Miswiring.joined(len(self._window), [(working, found)])
