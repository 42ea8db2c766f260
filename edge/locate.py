"""One answer for a whole clip, from the spatial spectra of all its steps together."""

from dataclasses import dataclass

from hearwhere.edge.features.background import STEADY_SHARE
from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.snapshot import Snapshots
from hearwhere.edge.fusion.sources import MAX_SOURCES, Source
from hearwhere.edge.hearing.detector import Clip, Detector
from hearwhere.edge.methods.base import Method
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.speech import VOICE

_FIRST_SOURCE, _STEADY_SOURCE, _FURTHER_SOURCE = 0.25, 0.85, 0.7  # chances worth reporting


@dataclass(slots=True)
class Located:
    """A clip's sources, voices first and then by confidence, and the microphones left out."""

    sources: list[Source]
    faults: dict[str, dict[str, str]]


class Locator:
    """Locates the sources in clips, each on its own."""

    def __init__(self, rig: Rig, method: Method) -> None:
        self._learns_background = method.learns_background
        self._detector, self._snapshots = Detector(rig, method), Snapshots(rig)

    def __call__(self, clip: Clip, keep_steady: bool = False) -> Located:
        """`clip` gives its blocks anew at each call. A steady sound counts if nothing else does."""
        detector = self._detector
        detector.front_end.trust_all()
        sources = self._sources(detector.clip(clip, keep_steady)[0], _FIRST_SOURCE)
        if not sources and not keep_steady and self._learns_background:
            found, steps = detector.clip(clip, keep_steady=True)
            # In a step or two, nothing can be told from steady.
            sources = self._sources(found, _STEADY_SOURCE if steps > 2 else _FIRST_SOURCE)
        return Located(sources, detector.front_end.monitor.faults)

    def _sources(self, found: Detections, first_chance: float) -> list[Source]:
        chances = found.groups["chance"].tolist()
        likely = [index for index, chance in enumerate(chances) if chance > first_chance]
        changing = [index for index in likely if _mean(found, index, "background") <= STEADY_SHARE]
        candidates = changing or likely
        voices = [index for index in candidates if _mean(found, index, "voice") > VOICE]
        sources: list[Source] = []
        for index in voices + [index for index in candidates if index not in voices]:
            worthy = index in (candidates[0], *voices[:1]) or chances[index] > _FURTHER_SOURCE
            if worthy and (source := self._snapshots.source(found, index, whole_clip=True)):
                source.id = len(sources) + 1
                sources.append(source)
        return sources[:MAX_SOURCES]


def _mean(found: Detections, detection: int, field: str) -> float:
    """Of a field, over a detection's peaks."""
    return float(found.peaks[field][found.peaks["detection"] == detection].mean())
