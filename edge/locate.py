"""One answer for a whole clip, from the spatial spectra of all its steps together."""

import math
from dataclasses import dataclass

from hearwhere.edge.features.background import STEADY_SHARE
from hearwhere.edge.features.direct_path import BRIEF_STEPS
from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.snapshot import Snapshots
from hearwhere.edge.fusion.sources import MAX_SOURCES, Source
from hearwhere.edge.hearing.detector import Clip, Detector
from hearwhere.edge.methods.base import Method
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.speech import VOICE

_FIRST_SOURCE, _STEADY_SOURCE, _FURTHER_SOURCE = 0.25, 0.85, 0.7  # chances worth reporting
_DOUBTFUL, _PERHAPS_VOICE = 0.6, 0.2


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
        found, steps = detector.clip(clip, keep_steady)
        brief = self._learns_background and steps <= BRIEF_STEPS and not keep_steady
        sources = self._sources(found, _FIRST_SOURCE, brief)
        if self._learns_background and not keep_steady and _is_doubtful(sources, brief):
            found, _ = detector.clip(clip, keep_steady=True)
            # In a step or two, nothing can be told from steady.
            steady = self._sources(found, _STEADY_SOURCE if steps > 2 else _FIRST_SOURCE, brief)
            sources = max(sources, steady, key=lambda own: own[0].confidence if own else 0)
        return Located(sources, detector.front_end.monitor.faults)

    def _sources(self, found: Detections, first_chance: float, brief: bool) -> list[Source]:
        chances = found.groups["chance"].tolist()
        likely = [
            index
            for index, chance in enumerate(chances)
            if chance > (_least_if_brief(found, index, first_chance) if brief else first_chance)
        ]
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


def _is_doubtful(sources: list[Source], brief: bool) -> bool:
    """Whether a steady sound might be the better answer. It never displaces a voice."""
    if not sources:
        return True
    speech = sources[0].speech
    return speech is not None and sources[0].confidence < _DOUBTFUL and (brief or speech <= VOICE)


def _least_if_brief(found: Detections, detection: int, usual: float) -> float:
    """A brief clip has no background, so a rumble looks like a faint talker, but for its sound."""
    voice = _mean(found, detection, "voice")
    if math.isnan(voice):
        return usual
    return 0.0 if voice > _PERHAPS_VOICE else max(usual, _FURTHER_SOURCE)


def _mean(found: Detections, detection: int, field: str) -> float:
    """Of a field, over a detection's peaks."""
    return float(found.peaks[field][found.peaks["detection"] == detection].mean())
