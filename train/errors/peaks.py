"""A method's peaks, each beside the true source that it is nearest to."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Bools, Floats
from hearwhere.edge.features.grid import Grid, Kind
from hearwhere.edge.fusion.peaks import describe_peaks
from hearwhere.edge.fusion.pool import joined, stamped
from hearwhere.edge.methods.base import Estimator, Method, Options, SpatialSpectrum
from hearwhere.edge.methods.error_model import TRAITS
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.model import Subarray
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.training import SHORT_CLIPS, STEPS, Scene, random_scenes

SCENES_PER_ROOM = 8
_CLAIM_RADIUS = 0.3

PEAK = np.dtype(
    [
        ("traits", np.float32, (len(TRAITS),)),
        ("point", np.float32, (3,)),  # these two are scaled by the grid's acuity
        ("truth", np.float32, (3,)),  # far off if there is none, or a stronger peak claimed it
        ("is_line", np.bool_, ()),
    ]
)


def room_peaks(
    rng: np.random.Generator, name: str, model: Path | None, recordings: Recordings
) -> np.ndarray:
    """The peaks of the method `name` in one random room, with a random array."""
    method = any_array_method(name, model)
    scenes = random_scenes(rng, recordings, SCENES_PER_ROOM)
    estimator = array_estimator(method, scenes[0].mics)
    found = [np.zeros(0, PEAK)]
    for scene in scenes:
        # Such noises are sources to any method that does not learn the background.
        if not method.learns_background and (scene.machine is not None or scene.common):
            continue
        if scene.mode == "short":
            found += _short_clips(estimator, scene)
        else:
            estimator.forget(keep_steady=scene.mode == "keep-steady")
            heard = scene.audio, scene.sources, scene.sounding
            found.append(scene_peaks(rng, estimator, *heard, study=scene.mode == "clip"))
    return np.concatenate(found)


def _short_clips(estimator: Estimator, scene: Scene) -> list[np.ndarray]:
    """The peaks of each part of a scene, heard on its own, with and without its background."""
    found, steps = [], scene.steps()
    for span in SHORT_CLIPS:
        clip, sounding = steps[span], scene.sounding[:, max(span.start - 3, 0) : span.stop]
        truths = estimator.grid.coordinates(scene.sources[sounding.any(axis=1)])
        for keep_steady in (False, True) if scene.machine is None and span.start % 8 else (False,):
            estimator.forget(keep_steady)
            for samples in clip:
                estimator.study(samples)
            estimator.rewind()
            pool = [stamped(estimator.estimate(samples), n) for n, samples in enumerate(clip)]
            if pool := [spectrum for spectrum in pool if len(spectrum.scores)]:
                found.append(_label(estimator.grid, joined(pool), len(span), truths))
    return found


def scene_peaks(
    rng: np.random.Generator,
    estimator: Estimator,
    audio: Floats,
    sources: Floats,
    sounding: Bools,
    study: bool = False,
) -> np.ndarray:
    """Peaks of each of the last `STEPS` steps, and of those steps pooled as short and long clips.

    `sources` is (source, 3), and `sounding` (source, step) says when each can be heard.
    """
    steps = [
        np.ascontiguousarray(audio[:, start : start + STEP_SAMPLES])
        for start in range(0, audio.shape[1], STEP_SAMPLES)
    ]
    if study:
        for samples in steps:
            estimator.study(samples)
        estimator.rewind()
    for samples in steps[:-STEPS]:
        estimator.estimate(samples)
    truths = estimator.grid.coordinates(sources)
    heard: list[SpatialSpectrum] = []
    found = [np.zeros(0, PEAK)]
    for step, samples in enumerate(steps[-STEPS:]):
        heard.append(stamped(estimator.estimate(samples), step))
        # A source's last echoes still point at it.
        audible = sounding[:, max(step - 3, 0) : step + 1].any(axis=1)
        found.append(_label(estimator.grid, heard[-1], 1, truths[audible]))
    count = len(heard)
    for length in (2, 4, 8, count, count):
        first = rng.integers(max(count - length, 0) + 1)
        pool = [spectrum for spectrum in heard[first : first + length] if len(spectrum.scores)]
        if pool:
            audible = sounding[:, max(first - 3, 0) : first + length].any(axis=1)
            found.append(_label(estimator.grid, joined(pool), length, truths[audible]))
    return np.concatenate(found)


def _label(grid: Grid, spectrum: SpatialSpectrum, steps: int, truths: Floats) -> np.ndarray:
    if len(spectrum.scores) == 0:
        return np.zeros(0, PEAK)
    points, traits, _, _ = describe_peaks(grid, spectrum, steps)
    rows = np.zeros(len(points), PEAK)
    rows["traits"], rows["point"], rows["truth"] = traits, points * grid.acuity, 100
    rows["is_line"] = grid.kind == Kind.LINE
    unclaimed = list(truths * grid.acuity)
    for row in rows:
        if unclaimed:
            gaps = np.linalg.norm(np.array(unclaimed) - row["point"], axis=1)
            row["truth"] = unclaimed[gaps.argmin()]
            if gaps.min() < _CLAIM_RADIUS:
                unclaimed.pop(gaps.argmin())
    return rows


def any_array_method(name: str, model: Path | None) -> Method:
    """A method that is tied to no rig. It is loaded once in each process."""
    return _method(name, model, model and model.stat().st_mtime_ns)


def array_estimator(method: Method, mics: Floats) -> Estimator:
    """For microphones (mic, 3) that belong to no rig."""
    return method.estimator(Subarray(0, 0, np.arange(len(mics)), mics, np.eye(3)))


@lru_cache(maxsize=4)
def _method(name: str, model: Path | None, _modified: object) -> Method:
    any_rig = build_rig({"array": [{"ula": {"count": 2, "spacing": 0.1}}]})
    return load_method(name, any_rig, Options(model, "onnxruntime"))
