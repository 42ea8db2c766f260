"""From frames to a float and an INT8 model."""

import itertools
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import Metadata
from hearwhere.edge.methods.place_network import FRAMES
from hearwhere.edge.methods.tied_geometry import TiedGeometry
from hearwhere.train.export import export_float, quantize
from hearwhere.train.shards import require_space
from hearwhere.train.sslide.clips import Frames, step_spectra
from hearwhere.train.sslide.examples import make_examples
from hearwhere.train.sslide.fitting import Fitting
from hearwhere.train.sslide.recipe import Recipe
from hearwhere.train.sslide.site import Site
from hearwhere.train.sslide.team import Team

_BYTES_A_WEIGHT = 40  # two checkpoints with Adam's moments and the best epoch, and both exports
_CALIBRATION_STEPS = 16


@dataclass(frozen=True)
class Lesson:
    """What a network learns from."""

    site: Site
    clocks: list[int]  # see `TiedGeometry`
    training: Frames
    validation: Frames


def model_paths(stem: Path) -> tuple[Path, Path]:
    """The float and the INT8 model."""
    return stem.with_name(f"{stem.name}.float.onnx"), stem.with_name(f"{stem.name}.onnx")


def model_bytes(site: Site, recipe: Recipe) -> int:
    """The disk that `train_model` needs."""
    learner = recipe.design.learner(site.rig, site.place_map(recipe.cell_m))
    return _BYTES_A_WEIGHT * sum(weights.numel() for weights in learner.parameters())


def train_model(lesson: Lesson, recipe: Recipe, team: Team, stem: Path) -> None:
    """Fit, or resume from STEM.pt. The leader writes `model_paths(stem)`."""
    if recipe.batch < 2 * team.size:
        raise InputError(
            f"A batch of {recipe.batch} needs fewer processes. Lower --nproc-per-node."
        )
    require_space(stem.parent, model_bytes(lesson.site, recipe))
    design, rig, places = recipe.design, lesson.site.rig, lesson.site.place_map(recipe.cell_m)
    features, numbers = design.features(rig, places), lesson.training.numbers
    torch.manual_seed(recipe.seed)
    fitting = Fitting(
        design.learner(rig, places),
        torch.from_numpy(places.cells()).float(),
        recipe,
        team,
        stem.with_name(f"{stem.name}.pt"),
        identity=(recipe, lesson.training.clips[0].parent.name, len(numbers)),
    )
    epoch_steps = max(len(numbers) // recipe.batch, 1)
    if fitting.done < recipe.epochs * epoch_steps:
        own = numbers[team.rank : len(numbers) // team.size * team.size : team.size]
        fitting.run(
            make_examples(design, features, replace(lesson.training, numbers=own), sides=True),
            make_examples(design, features, lesson.validation, sides=False) if team.leads else None,
            epoch_steps,
        )
    if not team.leads:
        return

    arrays = [array.mics.tolist() for array in rig.arrays]
    metadata = Metadata(
        method=design.method,
        settings=design.settings(),
        geometry=TiedGeometry(arrays=arrays, clocks=lesson.clocks, places=places).model_dump(),
        training={
            **asdict(recipe),
            "room_m": lesson.site.size,
            "frames": len(numbers),
            "validation_m": [round(error, 3) for error in fitting.errors_m],
            "device": torch.cuda.get_device_name() if team.device.type == "cuda" else "CPU",
        },
    )
    float_path, path = model_paths(stem)
    export_float(fitting.best_locator(), (FRAMES, *features.shape), metadata, float_path)
    clips = itertools.islice(lesson.training.by_clip(), _CALIBRATION_STEPS)
    middles = (steps[len(steps) // 2] for steps in (step_spectra(audio) for audio, _ in clips))
    quantize(float_path, path, map(features, middles))
