"""The study as jobs. Each leaves one file of errors, so that a new run does only what is left."""

import fnmatch
import functools
import hashlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import orjson
import torch

from hearwhere.edge.atomic import replacing
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.surfaces import Views
from hearwhere.edge.methods.registry import DEFAULT_METHOD
from hearwhere.train.phase_cnn import network as phase_cnn
from hearwhere.train.shards import require_space
from hearwhere.train.sslide import network as sslide
from hearwhere.train.sslide.clips import Frames, frame_places, split
from hearwhere.train.sslide.model import Lesson, model_paths, train_model
from hearwhere.train.sslide.recipe import Recipe
from hearwhere.train.sslide.site import Site
from hearwhere.train.sslide.study import scoring
from hearwhere.train.sslide.study.sets import MEASURED, NEW_SPEECH, DataSet, Inputs, Scale
from hearwhere.train.sslide.team import Team

BASELINES = ("srp-phat", "music", "sbl", DEFAULT_METHOD)
SPLITS = ("frame", "position")
INPUT_VARIANTS = {
    "printed": Views(),
    "printed-no-range": Views(ranged=False, bearing=True),
    "whitened": Views(whitened=True),
    "whitened-no-range": Views(whitened=True, ranged=False, bearing=True),
}
TEST, RANGE_PEAK = "test", "range-peak"
SCALES = {
    "tiny": Scale(positions=7, recordings=1, frames=4, test_frames=8, rt60s=(0.6, 0.61)),
    "quick": Scale(positions=300, recordings=6, test_frames=1890),
    "small": Scale(),
    "paper": Scale(),
}
_SHARES = (0.7, 0.15, 0.15)
_BASELINE_STRIDE = 2  # SBL is ten times slower than a small network
_SMALL_EPOCHS = 10  # the study's sets are a fifth of what `small` trains on

Results = dict[str, dict[str, scoring.Errors]]  # by job, then by test
Work = Callable[[], dict[str, scoring.Errors]]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """`prepare` simulates what the job needs, and returns the rest of its work."""

    name: str  # SET.SPLIT.METHOD
    prepare: Callable[[], Work]


class Study:
    """One preset's jobs. `folder` is named after all that the results depend on."""

    def __init__(self, inputs: Inputs, preset: str, epochs: int | None, work: Path) -> None:
        self.inputs, self.preset = inputs, preset
        epochs = epochs or (_SMALL_EPOCHS if preset == "small" else None)
        self.recipe, self.cnn_recipe = (
            replace(recipe, epochs=epochs or recipe.epochs, seed=inputs.seed)
            for recipe in (sslide.PRESETS[preset], phase_cnn.PRESETS[preset])
        )
        speech = [file.name for file in inputs.speech.files]
        identity = repr((self.recipe, self.cnn_recipe, inputs.scale, speech))
        key = hashlib.sha256(identity.encode()).hexdigest()[:8]
        self.folder = work / f"reproduce-sslide-{preset}-{key}"

    def jobs(self, sets: list[DataSet], device: torch.device) -> Iterator[Job]:
        """The paper's own split first, and then what goes beyond it."""
        design = self.recipe.design
        assert isinstance(design, sslide.SslideDesign)
        ablated = replace(self.recipe, design=replace(design, multipath=False))
        recipes = {"sslide": self.recipe, "phase-cnn": self.cnn_recipe}
        papers = [data for data in sets if MEASURED not in data.others]
        trainings = [
            (data, by, name, recipe)
            for by in SPLITS
            for data in papers
            for name, recipe in (*recipes.items(), ("ablation", ablated))
        ]
        for data in sets:
            if MEASURED in data.others:
                trainings += [(data, "position", name, own) for name, own in recipes.items()]
            elif data.name == "room-0.6":
                yield Job(f"{data.name}.frame.{RANGE_PEAK}", functools.partial(self._range, data))
                trainings += [
                    (data, "frame", name, replace(self.recipe, design=replace(design, views=views)))
                    for name, views in INPUT_VARIANTS.items()
                    if views != design.views
                ]
        for data, by, variant, recipe in trainings:
            name = f"{data.name}.{by}.{variant}"
            yield Job(name, functools.partial(self._training, name, data, by, recipe, device))
        for data in sets:
            for method in BASELINES:
                prepare = functools.partial(self._baseline, data, method)
                yield Job(f"{data.name}.frame.{method}", prepare)

    def run(self, jobs: list[Job], patterns: tuple[str, ...], processes: int) -> None:
        """Do the jobs that match any of `patterns`, or all, and that have no result yet."""
        for pattern in patterns:
            if not fnmatch.filter([job.name for job in jobs], pattern):
                raise InputError(
                    f"--only {pattern} matches no job. Jobs are named like {jobs[1].name}."
                )
        require_space(self.folder / "errors", 0)
        left = [
            job
            for job in jobs
            if any(fnmatch.fnmatch(job.name, pattern) for pattern in patterns or "*")
            and not self._path(job.name).exists()
        ]
        calls = [joblib.delayed(_finish)(job.prepare(), self._path(job.name)) for job in left]
        finished = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)(calls)
        for count, name in enumerate(finished, 1):
            _log.info("Finished %s (%d of %d).", name, count, len(left))

    def results(self) -> Results:
        """Of every job that has finished, in this run or an earlier one."""
        paths = sorted((self.folder / "errors").glob("*.json"))
        return {path.stem: orjson.loads(path.read_bytes()) for path in paths}

    def _path(self, name: str) -> Path:
        return self.folder / "errors" / f"{name}.json"

    def _first(self, frames: Frames) -> Frames:
        return replace(frames, numbers=frames.numbers[: self.inputs.scale.test_frames])

    def _spread(self, frames: Frames) -> Frames:
        shuffled = np.random.default_rng(self.inputs.seed).permutation(frames.numbers)
        return replace(frames, numbers=np.sort(shuffled[: self.inputs.scale.test_frames]))

    def _test(self, data: DataSet) -> Frames:
        """For what needs no training: the measured frames, or some of the paper's test frames."""
        if MEASURED in data.others:
            return self._first(_everything(data, MEASURED))
        test = split(data.clips(), "frame", _SHARES, self.inputs.seed)[2]
        return replace(test, numbers=self._first(test).numbers[::_BASELINE_STRIDE])

    def _range(self, data: DataSet) -> Work:
        test = self._test(data)
        return lambda: {TEST: scoring.range_errors(data.site, test)}

    def _baseline(self, data: DataSet, method: str) -> Work:
        site, test, whole = data.site, self._test(data), MEASURED in data.others
        return lambda: {
            TEST: scoring.score(site.rig, scoring.method_answerer(site, method, test), test, whole)
        }

    def _training(
        self, name: str, data: DataSet, by: str, recipe: Recipe, device: torch.device
    ) -> Work:
        training, validation, test = split(data.clips(), by, _SHARES, self.inputs.seed)
        tests = {TEST: self._test(data) if MEASURED in data.others else test}
        if name.endswith((".frame.sslide", ".frame.phase-cnn")):
            for other, source in data.others.items():
                # A changed room keeps its talkers and speech, so its test frames are the same.
                tests[other] = replace(test, clips=source())
            if NEW_SPEECH in tests:  # it is in order of recording, so the first frames will not do
                tests[NEW_SPEECH] = self._spread(_everything(data, NEW_SPEECH))
        lesson = Lesson(data.site, [0] * len(data.site.rig.arrays), training, validation)
        tests = {other: self._first(frames) for other, frames in tests.items()}
        stem = self.folder / "models" / name

        def work() -> dict[str, scoring.Errors]:
            train_model(lesson, recipe, Team(device), stem)
            return _score_model(lesson.site, recipe, model_paths(stem)[1], tests, by == "position")

        return work


def _everything(data: DataSet, other: str) -> Frames:
    clips = data.others[other]()
    return Frames(clips, np.arange(len(frame_places(clips))))


def _score_model(
    site: Site, recipe: Recipe, model: Path, tests: dict[str, Frames], whole_clips: bool
) -> dict[str, scoring.Errors]:
    answerer = scoring.network_answerer(site.rig, recipe.design, model)
    return {n: scoring.score(site.rig, answerer, test, whole_clips) for n, test in tests.items()}


def _finish(work: Work, path: Path) -> str:
    rounded = {
        test: {measure: np.round(values, 3).tolist() for measure, values in errors.items()}
        for test, errors in work().items()
    }
    with replacing(path) as partial:
        partial.write_bytes(orjson.dumps(rounded))
    return path.stem
