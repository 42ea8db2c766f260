"""Scoring models on the same scenes, with and without a robot's noise."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Floats
from hearwhere.edge.fusion.peaks import Peak, find_peaks
from hearwhere.edge.fusion.pool import joined, stamped
from hearwhere.edge.methods.base import Estimator, Method, SpatialSpectrum
from hearwhere.train.errors.peaks import any_array_method, array_estimator
from hearwhere.train.evaluation.scoring import MISS_DEG
from hearwhere.train.scenes import signals
from hearwhere.train.scenes.room import convolve, random_room
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.sounds import gain, unit, with_sensor_noise
from hearwhere.train.scenes.training import STEPS, Robot, source_place

# Less is better in each. They are in degrees or in per cent.
MEASURES = (
    "robot alone: steps with a source, %",
    "robot alone: steps with a voice, %",
    "talker over the robot: error, °",
    "talker over the robot: not a voice, %",
    "talker alone: error, °",
    "talker alone: not a voice, %",
    "other sounds: error, °",
    "other sounds: taken for a voice, %",
)
_LEAD_STEPS = 32  # in which the steady background is learnt
_SCENES_A_ROOM = 4
_CHANCE_ERRORS = 2.0  # standard errors by which two equal models may differ
_NEGLIGIBLE = 0.1  # the table's last digit


def room_scores(
    rng: np.random.Generator,
    models: Sequence[Path],
    recordings: Recordings,
    robots: Sequence[Robot],
) -> Floats:
    """(1, model, measure), as means over a few scenes in one random room."""
    robot, room = robots[int(rng.integers(len(robots)))], random_room(rng)
    centre = room.random_place(rng, 0.4)
    centre[2] = rng.uniform(0.3, 1.5)
    place = source_place(rng, room, centre, level=False, within_m=4)
    responses = room.responses(place, robot.mics + centre)
    count, lead = STEPS * STEP_SAMPLES, _LEAD_STEPS * STEP_SAMPLES
    methods = [any_array_method("direct-path", model) for model in models]
    estimators = [array_estimator(method, robot.mics + centre) for method in methods]
    scores = np.zeros((1, len(models), len(MEASURES)))
    for _ in range(_SCENES_A_ROOM):
        talker, other = (
            np.pad(unit(convolve(make(rng, count, recordings), responses)), ((0, 0), (lead, 0)))
            for make in (signals.voice, signals.non_voice)
        )
        noise = robot.excerpt(rng, lead + count) * gain(rng.uniform(-10, 3))
        mixed = (with_sensor_noise(rng, each, 25) for each in (talker + noise, talker, other))
        over_noise, *alone = mixed
        for row, method, estimator in zip(scores[0], methods, estimators, strict=True):
            heard = [_judge(method, estimator, audio, place) for audio in (over_noise, *alone)]
            heard[-1] = heard[-1][0], 100 - heard[-1][1]
            row += np.ravel([_false_alarms(method, estimator, noise), *heard]) / _SCENES_A_ROOM
    return scores


def is_better(before: Floats, after: Floats) -> bool:
    """From scores (room, measure): beyond chance, better in some measure and worse in none."""
    change = after - before
    by_chance = _CHANCE_ERRORS * change.std(axis=0) / np.sqrt(max(len(change) - 1, 1))
    mean, least = change.mean(axis=0), np.maximum(by_chance, _NEGLIGIBLE)
    return bool((mean < -least).any() and not (mean > least).any())


def table(before: Floats, after: Floats) -> str:
    """Markdown, from scores (room, measure)."""
    rows = zip(MEASURES, before.mean(axis=0), after.mean(axis=0), strict=True)
    lines = (f"| {name} | {first:.1f} | {second:.1f} |\n" for name, first, second in rows)
    return "| | before | after |\n| --- | --- | --- |\n" + "".join(lines)


def _spectra(estimator: Estimator, audio: Floats) -> list[SpatialSpectrum]:
    """Those of the last `STEPS` steps that hold any rows."""
    estimator.forget(keep_steady=False)
    steps = np.split(np.asarray(0.03 * audio, np.float32), _LEAD_STEPS + STEPS, axis=1)
    heard = [stamped(estimator.estimate(samples.copy()), n) for n, samples in enumerate(steps)]
    return [spectrum for spectrum in heard[_LEAD_STEPS:] if len(spectrum.scores)]


def _false_alarms(method: Method, estimator: Estimator, noise: Floats) -> tuple[float, float]:
    sources = voices = 0
    for spectrum in _spectra(estimator, noise):
        peaks = [
            p for p in find_peaks(estimator.grid, spectrum, method.errors, 1) if p.chance > 0.5
        ]
        sources, voices = sources + bool(peaks), voices + any(map(is_voice, peaks))
    return 100 * sources / STEPS, 100 * voices / STEPS


def _judge(
    method: Method, estimator: Estimator, audio: Floats, place: Floats
) -> tuple[float, float]:
    """The surest peak's error, as an angle at broadside, and 100 unless it is a voice."""
    grid, spectra = estimator.grid, _spectra(estimator, audio)
    peaks = find_peaks(grid, joined(spectra), method.errors, STEPS) if spectra else []
    if not peaks:
        return MISS_DEG, 100.0
    surest = max(peaks, key=lambda peak: peak.chance)
    error_deg = np.degrees(np.linalg.norm((surest.point - grid.coordinates(place)) * grid.acuity))
    return min(float(error_deg), MISS_DEG), 100.0 * (not is_voice(surest))


def is_voice(peak: Peak) -> bool:
    """By the mean probability of its rows, weighted by their shares in it."""
    voices = peak.spectrum.voices
    return voices is not None and bool(peak.shares @ voices > 0.5 * peak.shares.sum())
