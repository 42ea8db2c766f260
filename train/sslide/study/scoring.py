"""Errors of position and direction on single frames, through the runtime's code.

As in the paper, a method must answer for every frame, pauses too: its highest score counts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M, Grid, Kind, direction_grid
from hearwhere.edge.features.place_map import FRAME
from hearwhere.edge.features.surfaces import RANGES, Surfaces, Views
from hearwhere.edge.fusion.peaks import describe_peaks
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.methods.base import Estimator, Options, SpatialSpectrum
from hearwhere.edge.methods.place_network import PlaceNetwork
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.rig.model import Rig, Subarray
from hearwhere.train.sslide.clips import Frames, frame_places, step_spectra
from hearwhere.train.sslide.recipe import Design
from hearwhere.train.sslide.site import Site
from hearwhere.train.sslide.targets import least_ranges

Errors = dict[str, list[float]]  # "m" and "deg" for each frame; "clip m" and "clip deg"

_SEARCH_CELL_M = 0.05


@dataclass(frozen=True)
class Answer:
    """A place, or for each array a point of its grid of directions, or both."""

    place: Floats | None
    points: list[Floats] | None = None


# From frames end to end (mic, sample), to an answer for each, and a function for them all together.
Answerer = Callable[[Floats], tuple[list[Answer], Callable[[], Answer]]]


def score(rig: Rig, answerer: Answerer, test: Frames, whole_clips: bool) -> Errors:
    """A direction's error is the mean over the arrays, from broadside for a line."""
    grids = [direction_grid(array.mics, array.rig_from_array.T) for array in rig.arrays]
    errors: Errors = defaultdict(list)
    for audio, truth in test.by_clip():
        answers, together = answerer(audio)
        named = [("", answer) for answer in answers]
        if whole_clips:
            named.append(("clip ", together()))
        for prefix, answer in named:
            points = answer.points
            if answer.place is not None:
                errors[f"{prefix}m"].append(float(np.linalg.norm((answer.place - truth)[:2])))
                points = points or [grid.coordinates(answer.place) for grid in grids]
            offsets = [
                _angle(grid, point) - _angle(grid, grid.coordinates(truth))
                for grid, point in zip(grids, points or [], strict=True)
            ]
            errors[f"{prefix}deg"].append(float(np.abs((np.add(offsets, 180) % 360) - 180).mean()))
    return errors


def network_answerer(rig: Rig, design: Design, model: Path) -> Answerer:
    """Runs an exported model."""
    network = PlaceNetwork(
        rig, read_model(model), lambda rig, places, _: design.features(rig, places), "onnxruntime"
    )

    def peak(scores: Floats) -> Answer:
        return Answer(network.grid.origin + PLACE_SCALE_M * _best_point(network.grid, scores))

    def answer(audio: Floats) -> tuple[list[Answer], Callable[[], Answer]]:
        maps = np.vstack([np.abs(network(spectra)) for spectra in step_spectra(audio)])
        maps = maps[: audio.shape[1] // FRAME]
        return list(map(peak, maps)), lambda: peak(maps.sum(axis=0))

    return answer


def method_answerer(site: Site, name: str, test: Frames) -> Answerer:
    """Runs a method that needs no training. Several lines' scores are added on a map.

    The map spans the set's places, which a network learns too. The paper's baselines give each
    whole array's own direction; the default method's directions come from its place, as SSLIDE's.
    """
    rig, own_directions = site.rig, name != DEFAULT_METHOD
    method = load_method(name, rig, Options(backend="onnxruntime"))
    subarrays = list(_whole_arrays(rig) if own_directions else rig.subarrays)
    estimators = [method.estimator(subarray) for subarray in subarrays]
    cells, places = site.place_map(_SEARCH_CELL_M).cells().reshape(-1, 3), frame_places(test.clips)
    if np.ptp(places[:, :2], axis=0).min() > 1:
        low, high = places.min(axis=0) - _SEARCH_CELL_M, places.max(axis=0) + _SEARCH_CELL_M
        cells = cells[((cells >= low) & (cells <= high))[:, :2].all(axis=1)]
    cosines = [estimator.grid.coordinates(cells)[:, 0] for estimator in estimators]

    def window(audio: Floats) -> Answer:
        totals = [
            _total(own, audio[subarray.rows])
            for own, subarray in zip(estimators, subarrays, strict=True)
        ]
        grids = [estimator.grid for estimator in estimators]
        points = list(map(_best_point, grids, totals))
        if len(subarrays) == 1:
            return Answer(None, points)
        on_map = np.sum(list(map(np.interp, cosines, (g.points[:, 0] for g in grids), totals)), 0)
        place = cells[on_map.argmax()] if on_map.any() else cells.mean(axis=0)
        return Answer(place, points if own_directions else None)

    def answer(audio: Floats) -> tuple[list[Answer], Callable[[], Answer]]:
        frames = np.split(audio, audio.shape[1] // FRAME, axis=1)
        return list(map(window, frames)), lambda: window(audio)

    return answer


def range_errors(site: Site, test: Frames) -> Errors:
    """How far equation 2's nearest path is from the true range, and from a range drawn at random.

    Both are taken round the circle on which the surface repeats.
    """
    surfaces, rng = Surfaces(site.rig, site.place_map(1.0), Views()), np.random.default_rng(0)
    errors: Errors = defaultdict(list)
    for audio, truth in test.by_clip():
        spectra = np.concatenate(step_spectra(audio), axis=1)[:, : audio.shape[1] // FRAME]
        for array, beams in zip(surfaces.arrays, surfaces.beams(spectra), strict=True):
            period, found = RANGES * array.range_step_m, least_ranges(array, array.polar(beams))
            true_m = np.linalg.norm(truth - array.centre)
            for name, range_m in (("m", true_m), ("chance m", rng.uniform(0, period, len(found)))):
                errors[name] += np.abs(
                    (found - range_m + period / 2) % period - period / 2
                ).tolist()
    return errors


def _whole_arrays(rig: Rig) -> Iterator[Subarray]:
    first = 0
    for index, array in enumerate(rig.arrays):
        rows = first + np.arange(len(array.mics))
        yield Subarray(index, array.device, rows, array.mics, array.rig_from_array.T)
        first += len(rows)


def _total(estimator: Estimator, audio: Floats) -> Floats:
    """A window is all that the estimator knows, so none of it is background."""
    estimator.forget(keep_steady=True)
    total = np.zeros(len(estimator.grid.points), np.float32)
    for start in range(0, audio.shape[1], STEP_SAMPLES):
        samples = np.ascontiguousarray(audio[:, start : start + STEP_SAMPLES])
        total += estimator.estimate(samples).scores.sum(axis=0)
    return total


def _best_point(grid: Grid, scores: Floats) -> Floats:
    """Between cells, as the runtime finds it. With no peak, the middle of the grid."""
    points = describe_peaks(grid, SpatialSpectrum(scores[None]), 1)[0]
    return np.asarray(points[0] if len(points) else grid.points.mean(axis=0))


def _angle(grid: Grid, point: Floats) -> float:
    if grid.kind == Kind.LINE:
        return float(np.degrees(np.arcsin(np.clip(point[0], -1, 1))))
    return float(np.degrees(np.arctan2(point[1], point[0])))
