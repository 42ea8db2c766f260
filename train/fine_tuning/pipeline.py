"""From a recording of a robot to a model that is better on it, or else the one that it had."""

import copy
import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import torch

from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import ModelFile
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.train.direct_path.network import Model
from hearwhere.train.direct_path.pipeline import Recipe, Teacher, write_models
from hearwhere.train.export import store_errors
from hearwhere.train.fine_tuning import comparison
from hearwhere.train.scenes.corpus import NO_LIBRARY
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.training import Robot
from hearwhere.train.shards import load_shards, simulate_shards

# Here `error_rooms` are those in which the models are compared.
PRESETS = {
    "tiny": Recipe(2, 2, 2, 4, 2, 2, error_rooms=2, evaluation_scale=0),
    "small": Recipe(200, 800, 8, 7000, 600, 24, error_rooms=60, evaluation_scale=0),
}
_VOICES_RATE, _WEIGHTS_RATE = 0.003, 0.002
# A model that went too far may still be better part of the way (Wortsman et al., 2022).
_SHARES_OF_THE_CHANGE = (1.0, 0.5)


class Material(NamedTuple):
    """What is trained on, or what is tested on."""

    recordings: Recordings
    robots: tuple[Robot, ...]


class Outcome(NamedTuple):
    """`model` is the starting one unless `improved`, and `table` then shows what was rejected."""

    model: Path
    improved: bool
    table: str


def fine_tune(
    start: ModelFile,
    training: Material,
    test: Material,
    work: Path,
    recipe: Recipe,
    device: torch.device,
) -> Outcome:
    """The error model and the tracker's parameters stay those of `start`."""
    torch.manual_seed(recipe.seed)
    original = Model()
    if not original.start_from(start.path):
        raise InputError(
            f"{start.path}: it is from release 0.2.0, and cannot tell voices. Leave out --model."
        )
    work = work / f"fine-tune-{_digest(start, training, recipe)}"
    teacher = Teacher(training.recordings, work, recipe, device, training.robots)
    tuned = copy.deepcopy(original)
    # With no recorded music or animals to hear, the voice network would forget them.
    if training.recordings.library != NO_LIBRARY:
        teacher.teach_voices(tuned, _VOICES_RATE)
    shards = teacher.teach_weights(tuned, _WEIGHTS_RATE)

    paths = [work / f"tuned-{share:.0%}.onnx".replace("%", "") for share in _SHARES_OF_THE_CHANGE]
    for share, path in zip(_SHARES_OF_THE_CHANGE, paths, strict=True):
        history = {**start.metadata.training, "fine_tuned": {"share": share, **vars(recipe)}}
        write_models(_between(original, tuned.cpu(), share), shards, history, path)
        store_errors(path, model_errors(start))
    scored = simulate_shards(
        work,
        "scores",
        functools.partial(comparison.room_scores, models=[start.path, *paths], **test._asdict()),
        count=recipe.error_rooms,
        seed=recipe.seed,
        depends_on=test.recordings,
        bytes_each=1000,
        per_shard=5,
    )
    before, *afters = load_shards(scored).swapaxes(0, 1)
    for path, after in zip(paths, afters, strict=True):
        if comparison.is_better(before, after):
            return Outcome(path, True, comparison.table(before, after))
    return Outcome(start.path, False, comparison.table(before, afters[0]))


def _between(first: Model, second: Model, share: float) -> Model:
    mixed, other = copy.deepcopy(first), second.state_dict()
    mixed.load_state_dict(
        {name: own.lerp(other[name], share) for name, own in first.state_dict().items()}
    )
    return mixed


def _digest(start: ModelFile, training: Material, recipe: Recipe) -> str:
    digest = hashlib.sha256(start.content + repr((training.recordings, recipe)).encode())
    for robot in training.robots:
        digest.update(robot.mics.tobytes() + robot.noise.tobytes())
    return digest.hexdigest()[:12]
