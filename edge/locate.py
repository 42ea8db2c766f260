"""One answer for a whole clip: the same ears and fusion, on the votes of all its steps together."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.hearing.ears import Ears
from hearwhere.edge.methods.base import Method, Votes
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.fusion import Detection
from hearwhere.edge.tracking.looks import look_at
from hearwhere.edge.tracking.pool import Pool
from hearwhere.edge.tracking.sources import MAX_SOURCES, Source, describe, is_masked

_FIRST_SOURCE, _STEADY_SOURCE, _FURTHER_SOURCE = 0.25, 0.85, 0.7  # chances worth reporting
_USUAL_SIGMA = 0.028

Clip = Callable[[], Iterable[Block]]


@dataclass(slots=True)
class Located:
    """A clip's sources, most confident first, and the microphones that were left out."""

    sources: list[Source]
    faults: dict[str, dict[str, str]]


class Locator:
    """Locates the sources in clips, each on its own."""

    def __init__(self, rig: Rig, method: Method) -> None:
        self._rig, self._method = rig, method
        self.ears = Ears(rig, method)

    def __call__(self, clip: Clip, keep_steady: bool = False) -> Located:
        """`clip` gives its blocks anew at each call. A steady sound counts if nothing else does."""
        self.ears.trust_all()
        sources = self._sources(*self.gather(clip, keep_steady), _FIRST_SOURCE)
        if not sources and not keep_steady and self._method.learns_background:
            votes, steps = self.gather(clip, keep_steady=True)
            # In a step or two, nothing can be told from steady.
            sources = self._sources(votes, steps, _STEADY_SOURCE if steps > 2 else _FIRST_SOURCE)
        return Located(sources, self.ears.faults)

    def gather(self, clip: Clip, keep_steady: bool = False) -> tuple[dict[int, Votes], int]:
        """Each listener's votes over the whole clip, and the number of steps."""
        self.ears.forget(keep_steady)
        sensors = None
        for _ in range(2):  # again if a microphone turned out to have failed
            if sensors is not self.ears.sensors:
                sensors = self.ears.sensors
                for block in clip():
                    self.ears.study(block)
                self.ears.rewind()
        pools: dict[int, Pool] = defaultdict(Pool)
        steps = 0
        for block in clip():
            for sensor, votes in self.ears.hear(block, studied=True).items():
                if len(votes.scores):
                    pools[sensor].add(votes, steps)
            steps += 1
        return {sensor: pool.votes() for sensor, pool in pools.items()}, steps

    def _sources(self, votes: dict[int, Votes], steps: int, first_chance: float) -> list[Source]:
        sensors = self.ears.sensors
        detections = [d for d in sensors.detect(votes, steps) if d.chance > first_chance]
        changing = [
            detection
            for detection in detections
            if not sensors.is_background({peak.sensor: peak.point for peak in detection.peaks})
        ]
        sources: list[Source] = []
        for rank, detection in enumerate(changing or detections):
            worthy = rank == 0 or detection.chance > _FURTHER_SOURCE
            if worthy and len(sources) < MAX_SOURCES and (source := self._source(detection)):
                source.id, source.confidence = len(sources) + 1, round(detection.chance, 3)
                sources.append(source)
        return sources

    def _source(self, detection: Detection) -> Source | None:
        sensors = self.ears.sensors
        looks = {
            peak.sensor: look_at(sensors.blanks[peak.sensor], peak.point, _pooled(peak.sigma))
            for peak in detection.peaks
        }
        fix = sensors.fixer(np.array(list(looks.values())))
        if fix is not None and (delays := sensors.delays()) is not None:
            delays.add(detection.peaks, 0, 0.0)
            fix = delays.refine(sensors.fixer, list(looks.values()), fix)
        if fix is None or is_masked(self._rig, fix):
            return None
        return describe(self._rig, fix, sensors.by_array(looks.items()))


def _pooled(sigma: float) -> float:
    """Error models learn mostly from single steps, and overstate a clean clip's deviation."""
    return sigma * math.pow(min(max(sigma / _USUAL_SIGMA, 0.4), 1), 0.6)
