"""From output lines and labels to errors."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from hearwhere.edge.conventions import STEP_S
from hearwhere.train.evaluation.labels import MACHINE, Label

MISS_DEG, MISS_M, GHOST_DEG = 30.0, 3.0, 20.0
SETTLING_S = {"on_machine": 5.0, "on_machine_later": 10.0}
SILENT_AFTER_S = 1.0  # a track may stay active for half a second, and echoes last as long
_CHI_SQUARED_95 = 5.991

Reported = dict[str, Any]  # an entry of a line's `sources`
Samples = dict[str, list[float]]  # each measure's values


def angular_distance_deg(first: float, second: float) -> float:
    """The angle between two azimuths."""
    return abs((first - second + 180) % 360 - 180)


def score_clip(sources: list[Reported], labels: list[Label]) -> Samples:
    """Only as many sources count as there are labels, most confident first. Nothing is capped."""
    samples: Samples = defaultdict(list)
    for label, source in _matched(labels, sources[: len(labels)]):
        _score_pair(samples, label, source, cap_deg=180.0)
    _score_presence(samples, sources, labels)
    return samples


def score_stream(lines: list[dict[str, Any]], labels: list[Label]) -> Samples:
    """Each step of each sounding source counts. A miss, or anything worse, is `MISS_DEG`."""
    samples: Samples = defaultdict(list)
    by_source: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        by_source[label.source].append(label)
    spans = {name: np.array([(k.start, k.end) for k in own]) for name, own in by_source.items()}
    followers: dict[str, list[tuple[float, int]]] = defaultdict(list)  # times and ids
    for line in lines:
        time = line["t"] - STEP_S / 2
        nearest, silences_s = {}, {}
        for name, own in by_source.items():
            apart = np.maximum(spans[name][:, 0] - time, time - spans[name][:, 1])
            nearest[name] = own[int(apart.argmin())]
            if name != MACHINE:
                silences_s[name] = apart[spans[name][:, 0] <= time + STEP_S].min(initial=np.inf)
        active = [source for source in line["sources"] if source["active"]]
        sounding = [nearest[name] for name, silence in silences_s.items() if silence <= 0]
        for label, source in _matched(sounding, active):
            _score_pair(samples, label, source, cap_deg=MISS_DEG)
        recent = [nearest[name] for name, silence in silences_s.items() if silence < SILENT_AFTER_S]
        for label, source in _matched(recent, active):
            if source is not None and not _is_ghost(source, [label]):
                followers[label.source].append((line["t"], source["id"]))
        _score_presence(samples, active, recent)
        heard = sum(map(math.isfinite, silences_s.values()))
        samples["surplus"].append(len(line["sources"]) > heard)
        if MACHINE in by_source:
            people = [nearest[name] for name in silences_s]
            on_machine = any(
                not heard
                or (_is_ghost(source, people) and not _is_ghost(source, by_source[MACHINE]))
                for source in line["sources"]
            )
            for measure in (measure for measure, after_s in SETTLING_S.items() if time > after_s):
                samples[measure].append(on_machine)
        if "speaker" in line:
            _score_speaker(samples, line, sounding, list(nearest.values()))
    by_source.pop(MACHINE, None)
    for name, own in by_source.items():
        began = float(spans[name][:, 0].min())
        first_heard = followers[name][0][0] if followers[name] else lines[-1]["t"]
        samples["start_s"].append(first_heard - began)
        samples["extra_ids"].append(max(len({id_ for _, id_ in followers[name]}) - 1, 0))
        if own[0].x is not None and samples["position_m"]:
            samples["last_position_m"] = samples["position_m"][-1:]
    if by_source:
        _score_identities(samples, lines, by_source, followers)
    return samples


def _score_speaker(
    samples: Samples, line: dict[str, Any], sounding: list[Label], everyone: list[Label]
) -> None:
    speakers = [source for source in line["sources"] if source["id"] == line["speaker"]]
    if voices := [label for label in sounding if label.is_voice]:
        samples["speaker_right"].append(any(not _is_ghost(own, voices) for own in speakers))
    if not all(label.is_voice for label in everyone):
        people = [label for label in everyone if label.is_voice]
        samples["speaker_wrong"].append(any(_is_ghost(own, people) for own in speakers))


def _score_identities(
    samples: Samples,
    lines: list[dict[str, Any]],
    by_source: dict[str, list[Label]],
    followers: dict[str, list[tuple[float, int]]],
) -> None:
    """A turn's id is the one that followed it longest. Ids slip unless each has one person."""
    pairs, strays = set(), []
    for name, own in by_source.items():
        turns = _turns(own)
        for (start, end, label), after in zip(turns, [*turns[1:], None], strict=True):
            ids = Counter(id_ for time, id_ in followers[name] if start < time <= end + STEP_S)
            if not ids:
                continue
            ((id_, _),) = ids.most_common(1)
            pairs.add((name, id_))
            silent = end + SILENT_AFTER_S, math.inf if after is None else after[0]
            strays += [
                angular_distance_deg(source["azimuth_deg"], label.azimuth_deg)
                for line in lines
                if silent[0] < line["t"] < silent[1] and "pose" not in line
                for source in line["sources"]
                if source["id"] == id_
            ]
    names, numbers = {name for name, _ in pairs}, {id_ for _, id_ in pairs}
    samples["slipped"].append(not len(pairs) == len(names) == len(numbers))
    if strays:
        samples["strayed_deg"].append(max(strays))


def _turns(labels: list[Label]) -> list[tuple[float, float, Label]]:
    """The start, end and last label of each stretch in which a source is never silent."""
    turns: list[tuple[float, float, Label]] = []
    for label in sorted(labels, key=lambda label: label.start or 0.0):
        start, end = label.start or 0.0, label.end or 0.0
        if turns and start - turns[-1][1] < SILENT_AFTER_S:
            start = turns.pop()[0]
        turns.append((start, end, label))
    return turns


def _score_presence(samples: Samples, sources: list[Reported], present: list[Label]) -> None:
    ghosts = [_is_ghost(source, present) for source in sources]
    samples["ghost"].append(any(ghosts))
    for source, ghost in zip(sources, ghosts, strict=True):
        if "confidence" in source:
            samples["confidence"].append(source["confidence"])
            samples["real"].append(not ghost)


def _is_ghost(source: Reported, labels: list[Label]) -> bool:
    """Far from everyone: over `GHOST_DEG` in azimuth, or a metre where both have positions."""
    return not any(
        angular_distance_deg(source["azimuth_deg"], label.azimuth_deg) <= GHOST_DEG
        and _apart_m(source, label, 0) <= 1
        for label in labels
    )


def _apart_m(source: Reported | None, label: Label, unknown: float) -> float:
    if source is None or source.get("position") is None or label.x is None or label.y is None:
        return unknown
    return math.dist(source["position"][:2], (label.x, label.y))


def _matched(labels: list[Label], sources: list[Reported]) -> list[tuple[Label, Reported | None]]:
    costs = [
        [
            min(angular_distance_deg(s["azimuth_deg"], k.azimuth_deg), MISS_DEG)
            + 10 * _apart_m(s, k, 0)
            for s in sources
        ]
        for k in labels
    ]
    partner = dict(
        zip(*linear_sum_assignment(np.reshape(costs, (len(labels), len(sources)))), strict=True)
    )
    return [(k, sources[partner[n]] if n in partner else None) for n, k in enumerate(labels)]


def _score_pair(samples: Samples, label: Label, source: Reported | None, cap_deg: float) -> None:
    samples["missed"].append(source is None)
    if label.x is not None:
        samples["position_m"].append(_apart_m(source, label, MISS_M))
    if source is None:
        samples["azimuth_deg"].append(MISS_DEG)
        return
    error = angular_distance_deg(source["azimuth_deg"], label.azimuth_deg)
    samples["azimuth_deg"].append(min(error, cap_deg))
    if source.get("azimuth_std_deg") is not None:
        mirror = (
            180.0
            if source["mirror_deg"] is None
            else angular_distance_deg(source["mirror_deg"], label.azimuth_deg)
        )
        samples["within_2_std"].append(min(error, mirror) <= 2 * source["azimuth_std_deg"])
    if source.get("position") is not None and label.x is not None:
        offset = np.subtract(source["position"][:2], np.array([label.x, label.y]))
        squared = offset @ np.linalg.solve(source["covariance"], offset)
        samples["in_95_ellipse"].append(squared <= _CHI_SQUARED_95)
