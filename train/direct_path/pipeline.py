"""From a folder of speech to the INT8 model. Each stage resumes from what is in the work folder."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.packing import INPUT_SHAPE, SETTINGS
from hearwhere.edge.inference.model_file import Metadata, read_model
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.train.direct_path.examples import EXAMPLE, SCENES_PER_ROOM, room_examples
from hearwhere.train.direct_path.learning import Examples, Lesson, fit_voices, fit_weights
from hearwhere.train.direct_path.network import Model
from hearwhere.train.direct_path.voice_examples import VOICE_EXAMPLE, voice_example
from hearwhere.train.errors.fit import fit_method_errors
from hearwhere.train.evaluation.groups import suite_sets
from hearwhere.train.evaluation.report import table, write_report
from hearwhere.train.evaluation.runner import evaluate_set
from hearwhere.train.evaluation.suite import Material
from hearwhere.train.export import export_float, fuse_rectifiers, quantize, store_errors
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.training import Robot
from hearwhere.train.shards import simulate_shards


@dataclass(frozen=True)
class Recipe:
    """How much to train."""

    rooms: int
    steps: int
    batch: int  # scenes
    voice_scenes: int
    voice_steps: int
    voice_batch: int
    error_rooms: int
    evaluation_scale: float
    seed: int = 0


PRESETS = {
    "tiny": Recipe(3, 40, 4, 16, 10, 4, error_rooms=16, evaluation_scale=0.005),
    "brief": Recipe(600, 2500, 12, 36_000, 16_000, 28, error_rooms=1000, evaluation_scale=0.25),
    "small": Recipe(1500, 20_000, 16, 40_000, 20_000, 24, error_rooms=1000, evaluation_scale=0.25),
    "full": Recipe(7000, 20_000, 96, 200_000, 20_000, 128, error_rooms=2000, evaluation_scale=1),
}
VOICES_WARM_RATE, WEIGHTS_WARM_RATE = 0.015, 0.004


@dataclass(frozen=True)
class Teacher:
    """Simulates each network's examples, and fits it to them. With no rate, it starts afresh."""

    recordings: Recordings
    work: Path
    recipe: Recipe
    device: torch.device
    robots: tuple[Robot, ...] = ()  # `work` must be theirs alone

    def teach_voices(self, model: Model, rate: float | None) -> None:
        """This comes first, because the weights lean on it."""
        recipe = self.recipe
        shards = self._simulate(
            "voices", voice_example, recipe.voice_scenes, VOICE_EXAMPLE.itemsize, 500
        )
        lesson = Lesson(shards, recipe.voice_steps, recipe.voice_batch, rate, recipe.seed)
        fit_voices(model.voices, lesson, self.device, self.work)

    def teach_weights(self, model: Model, rate: float | None) -> list[Path]:
        """The result is the shards of examples."""
        recipe, size = self.recipe, SCENES_PER_ROOM * EXAMPLE.itemsize
        shards = self._simulate("examples", room_examples, recipe.rooms, size, 25)
        lesson = Lesson(shards, recipe.steps, recipe.batch, rate, recipe.seed)
        fit_weights(model, lesson, self.device, self.work)
        return shards

    def _simulate(
        self, name: str, make: Callable[..., np.ndarray], count: int, size: int, per_shard: int
    ) -> list[Path]:
        return simulate_shards(
            self.work,
            name,
            functools.partial(make, recordings=self.recordings, robots=self.robots),
            count=count,
            seed=self.recipe.seed,
            depends_on=(self.recordings, SETTINGS),
            bytes_each=size,
            per_shard=per_shard,
        )


def train_direct_path(
    recordings: Recordings,
    work: Path,
    recipe: Recipe,
    device: torch.device,
    start_from: Path | None = None,
) -> tuple[Path, Path]:
    """The float and the INT8 model, in `work`."""
    torch.manual_seed(recipe.seed)
    model = Model()
    knows_voices = start_from is not None and model.start_from(start_from)
    teacher = Teacher(recordings, work, recipe, device)
    teacher.teach_voices(model, VOICES_WARM_RATE if knows_voices else None)
    shards = teacher.teach_weights(model, WEIGHTS_WARM_RATE if start_from else None)
    training = {
        **asdict(recipe),
        "started_from": start_from and start_from.name,
        "speech_files": len(recordings.speech.files),
        "noise_files": len(recordings.noises.files),
        **{f"{kind}_files": len(own.files) for kind, own in vars(recordings.library).items()},
    }
    paths = write_models(model, shards, training, work / "direct-path.onnx")
    if start_from is None:
        rooms = recipe.error_rooms
        errors = fit_method_errors("direct-path", paths[1], recordings, work, rooms, recipe.seed)
    else:  # the weights were held near that model's, and the tracker was fitted to its errors
        errors = model_errors(read_model(start_from))
    for path in paths:
        store_errors(path, errors)
    return paths


def write_models(
    model: Model, shards: list[Path], training: dict[str, Any], path: Path
) -> tuple[Path, Path]:
    """A float model beside `path`, and the INT8 one there. The examples set the ranges."""
    float_path = path.with_suffix(".float.onnx")
    metadata = Metadata(method="direct-path", settings=SETTINGS, training=training)
    export_float(model.cpu(), INPUT_SHAPE, metadata, float_path)
    # With Relu, a layer's range is that of its positive half, which halves the error.
    quantize(float_path, path, packed_inputs(model, shards), ("Conv", "Relu"), percentile=99.99)
    fuse_rectifiers(path)
    return float_path, path


def packed_inputs(model: Model, shards: list[Path]) -> Iterator[Floats]:
    """Some steps of some examples, as the runtime would give them to the model."""
    batch = Examples(shards, torch.device("cpu")).draw(np.random.default_rng(0), 100)
    with torch.no_grad():
        heard = model.voices.run(batch["heard"] / 127, batch["fresh"]).inputs
    inputs = torch.cat([batch["cues"].flatten(2) / 127, heard.flatten(2)], dim=2)
    return iter(inputs.reshape(-1, *INPUT_SHAPE)[::3].numpy())


def compare_models(models: dict[str, Path], material: Material, work: Path) -> str:
    """A table of each model's errors in the paper's room, which training never sees."""
    sets = [s for s in suite_sets(["paper-room"], material, work) if s.name.endswith("boards")]
    results = [
        replace(evaluate_set(labelled, [f"--model={path}"]), name=f"{labelled.name} {name}")
        for labelled in sets
        for name, path in models.items()
    ]
    write_report(work / "evaluation-direct-path", results)
    return table(results)
