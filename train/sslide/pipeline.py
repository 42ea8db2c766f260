"""From a rig, its room and speech to an INT8 model. Each stage resumes from the work folder."""

import functools
import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import tomli

from hearwhere.edge.conventions import STEP_SAMPLES
from hearwhere.edge.features.place_map import FRAME
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.place_network import FRAMES
from hearwhere.edge.methods.registry import load_method
from hearwhere.train.errors.fit import fit_errors
from hearwhere.train.errors.peaks import PEAK, scene_peaks
from hearwhere.train.evaluation.paper_room import clip_label
from hearwhere.train.evaluation.report import table, write_report
from hearwhere.train.evaluation.runner import evaluate_set
from hearwhere.train.evaluation.suite import Family, Material, Take, write_family
from hearwhere.train.export import store_errors
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.training import STEPS
from hearwhere.train.shards import load_shards, require_space, simulate_shards
from hearwhere.train.sslide.clips import simulate_clips, split
from hearwhere.train.sslide.model import Lesson, model_bytes, model_paths, train_model
from hearwhere.train.sslide.recipe import Recipe
from hearwhere.train.sslide.site import Scenes
from hearwhere.train.sslide.team import Team

CLIP_FRAMES = STEPS * FRAMES
_SHARES = (0.96, 0.04)  # of positions, for training and validation
_SCENES_A_SHARD = 10


def train_for_site(scenes: Scenes, recipe: Recipe, team: Team, work: Path) -> None:
    """The leader writes `model_paths(work / method)`, each with its error model."""
    stem = work / recipe.design.method
    with team.leader_first():
        require_space(work, model_bytes(scenes.site, recipe))
        clips = simulate_clips(work, "clips", scenes, recipe.positions, recipe.seed)
    training, validation = split(clips, "position", _SHARES, recipe.seed)
    train_model(Lesson(scenes.site, scenes.clocks, training, validation), recipe, team, stem)
    if not team.leads:
        return
    path, each = model_paths(stem)[1], min(_SCENES_A_SHARD, recipe.error_scenes)
    shards = simulate_shards(
        work,
        f"peaks-{recipe.design.method}",
        functools.partial(_peaks, scenes, recipe.design.method, path, each),
        count=recipe.error_scenes // each,
        seed=recipe.seed,
        depends_on=(scenes, hashlib.sha256(path.read_bytes()).hexdigest()),
        bytes_each=100 * each * PEAK.itemsize,
        per_shard=1,
    )
    errors = fit_errors(load_shards(shards), recipe.seed)
    for model in model_paths(stem):
        store_errors(model, errors)


def compare_exports(scenes: Scenes, recipe: Recipe, rig_file: Path, work: Path) -> str:
    """A table of what `edge-localize locate` makes of new clips, with each export."""
    method = recipe.design.method
    key = hashlib.sha256(repr((scenes, recipe.evaluation_clips)).encode()).hexdigest()[:6]
    sets = {"": ("clip", tomli.loads(rig_file.read_text(encoding="utf-8-sig")))}
    family = Family(f"site {key}", recipe.evaluation_clips, functools.partial(_take, scenes), sets)
    (labelled,) = write_family(family, Material(scenes.speech, Corpus(()), recipe.seed), work)
    results = [
        replace(evaluate_set(labelled, [f"--method={method}", f"--model={path}"]), name=name)
        for name, path in zip(("float", "INT8"), model_paths(work / method), strict=True)
    ]
    write_report(work / f"evaluation-{method}", results)
    return table(results)


def _take(scenes: Scenes, rng: np.random.Generator, _index: int) -> dict[str, Take]:
    (audio, place), rig = scenes.hear(rng), scenes.site.rig
    recording = np.zeros((rig.width, audio.shape[1]), np.float32)
    recording[rig.columns] = audio
    return {"clip": Take(recording, [clip_label(place)])}


def _peaks(
    scenes: Scenes, name: str, model: Path, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Mostly of one talker; of none and of two as well, so that false peaks are known as such."""
    rig, found = scenes.site.rig, []
    estimator = load_method(name, rig, Options(model, "onnxruntime")).estimator(rig.whole)
    for index in range(count):
        heard = [scenes.hear(rng) for _ in range({8: 2, 9: 0}.get(index, 1))]
        audio = np.sum([own for own, _ in heard], axis=0)
        if not heard:
            audio = sounds.diffuse_noise(rng, rig.mics, CLIP_FRAMES * FRAME)
            audio = sounds.with_sensor_noise(rng, audio, rng.uniform(5, 35))
        sources = np.array([place for _, place in heard]).reshape(-1, 3)
        sounding = np.array([sounds.sounding(own[0], STEP_SAMPLES) for own, _ in heard], bool)
        estimator.restart()
        found.append(scene_peaks(rng, estimator, audio, sources, sounding.reshape(-1, STEPS)))
    return np.concatenate(found)
