"""One answer for a whole clip: the same ears and fusion, on the votes of all its steps together."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hearwhere.edge.capture.block import Block
from hearwhere.edge.hearing.ears import Ears
from hearwhere.edge.methods.base import Method, Votes
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tracking.pool import Pool
from hearwhere.edge.tracking.sources import MAX_SOURCES, Source

_FIRST_SOURCE, _STEADY_SOURCE, _FURTHER_SOURCE = 0.25, 0.85, 0.7  # chances worth reporting

Clip = Callable[[], Iterable[Block]]


@dataclass(slots=True)
class Located:
    """A clip's sources, most confident first, and the microphones that were left out."""

    sources: list[Source]
    faults: dict[str, dict[str, str]]


class Locator:
    """Locates the sources in clips, each on its own."""

    def __init__(self, rig: Rig, method: Method) -> None:
        self._method = method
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
        sensors.detect(votes, steps)
        chances = sensors.detections["chance"][: sensors.detected].tolist()
        detections = [index for index, chance in enumerate(chances) if chance > first_chance]
        changing = [
            index
            for index in detections
            if not sensors.is_background({n: peak["point"] for n, peak in sensors.peaks_of(index)})
        ]
        sources: list[Source] = []
        for rank, index in enumerate(changing or detections):
            worthy = (rank == 0 or chances[index] > _FURTHER_SOURCE) and len(sources) < MAX_SOURCES
            if worthy and (source := sensors.source(index, whole_clip=True)):
                source.id = len(sources) + 1
                sources.append(source)
        return sources
