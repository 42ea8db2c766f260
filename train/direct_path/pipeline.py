"""From a folder of speech to the INT8 model. Each stage resumes from what is in the work folder."""

import functools
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from hearwhere.edge.features.direct_path import INPUT_SHAPE, SETTINGS, STEERED_BINS
from hearwhere.edge.inference.model_file import Metadata
from hearwhere.train.direct_path.examples import EXAMPLE, SCENES_PER_ROOM, room_examples
from hearwhere.train.direct_path.loss import direction_loss
from hearwhere.train.direct_path.network import WeightNetwork
from hearwhere.train.errors.fit import fit_method_errors
from hearwhere.train.evaluation.groups import suite_sets
from hearwhere.train.evaluation.report import table, write_report
from hearwhere.train.evaluation.runner import evaluate_set
from hearwhere.train.evaluation.suite import Material
from hearwhere.train.export import export_float, fuse_rectifiers, quantize, store_errors
from hearwhere.train.fitting import fast_precision, fit
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.shards import simulate_shards


@dataclass(frozen=True)
class Recipe:
    """How much to train."""

    rooms: int
    steps: int
    batch: int  # scenes
    error_rooms: int
    evaluation_scale: float
    width: int = 48
    seed: int = 0


PRESETS = {
    "tiny": Recipe(rooms=6, steps=40, batch=4, error_rooms=32, evaluation_scale=0.005),
    "small": Recipe(rooms=3000, steps=20_000, batch=16, error_rooms=1500, evaluation_scale=0.25),
    "full": Recipe(rooms=14_000, steps=20_000, batch=96, error_rooms=3000, evaluation_scale=1),
}


def train_direct_path(
    speech: Corpus, noises: Corpus, work: Path, recipe: Recipe, device: torch.device
) -> tuple[Path, Path]:
    """The float and the INT8 model, in `work`."""
    shards = simulate_shards(
        work,
        "examples",
        functools.partial(room_examples, speech=speech, noises=noises),
        count=recipe.rooms,
        seed=recipe.seed,
        depends_on=(speech, noises, SETTINGS),
        bytes_each=SCENES_PER_ROOM * EXAMPLE.itemsize,
    )
    network = _fit_network(shards, recipe, device, work / "direct-path.pt")

    float_path, path = work / "direct-path.float.onnx", work / "direct-path.onnx"
    training = {
        **asdict(recipe),
        "speech_files": len(speech.files),
        "noise_files": len(noises.files),
    }
    metadata = Metadata(method="direct-path", settings=SETTINGS, training=training)
    export_float(network, INPUT_SHAPE, metadata, float_path)
    inputs = np.load(shards[0], mmap_mode="r")["inputs"].reshape(-1, *INPUT_SHAPE)[::3]
    # With Relu, a layer's range is that of its positive half, which halves the error.
    quantize(float_path, path, inputs / np.float32(127), ("Conv", "Relu"), percentile=99.99)
    fuse_rectifiers(path)
    errors = fit_method_errors(
        "direct-path", path, speech, noises, work, recipe.error_rooms, recipe.seed
    )
    for model in (float_path, path):
        store_errors(model, errors)
    return float_path, path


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


def _fit_network(
    shards: list[Path], recipe: Recipe, device: torch.device, checkpoint: Path
) -> WeightNetwork:
    torch.manual_seed(recipe.seed)
    network, examples = WeightNetwork(recipe.width).to(device), _Examples(shards, device)

    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss_at(step: int) -> torch.Tensor:
        batch = examples.draw(np.random.default_rng([recipe.seed, step]), recipe.batch)
        with fast_precision(device):
            logs = network(batch.pop("inputs").flatten(0, 1) / 127).float()
        # Only chosen bins get a gradient, so begin with many, and end with the runtime's number.
        narrowing = max(0.0, 1 - step / (0.6 * recipe.steps))
        return direction_loss(logs, bins=int(STEERED_BINS * 6**narrowing), **batch)

    same_run = (recipe, shards[0].parent.name)
    fit(
        network,
        loss_at,
        steps=recipe.steps,
        learning_rate=4e-3,
        checkpoint=checkpoint,
        recipe=same_run,
    )
    return network


class _Examples:
    """All examples: in a GPU's memory if they fit there, else mapped from disk."""

    def __init__(self, shards: list[Path], device: torch.device) -> None:
        self._shards, self._device = [np.load(path, mmap_mode="r") for path in shards], device
        self._places = [
            (s, row) for s, shard in enumerate(self._shards) for row in range(len(shard))
        ]
        self._resident: dict[str, torch.Tensor] = {}
        size = len(self._places) * EXAMPLE.itemsize
        if device.type == "cuda" and size < 0.7 * torch.cuda.mem_get_info()[0]:
            first = 0
            for shard in self._shards:
                for name, values in self._tensors(shard).items():
                    if name not in self._resident:
                        self._resident[name] = values.new_empty(
                            (len(self._places), *values.shape[1:])
                        )
                    self._resident[name][first : first + len(shard)] = values
                first += len(shard)

    def draw(self, rng: np.random.Generator, count: int) -> dict[str, torch.Tensor]:
        picks = rng.integers(len(self._places), size=count)
        if self._resident:
            rows = torch.from_numpy(picks).to(self._device, non_blocking=True)
            return {name: values[rows] for name, values in self._resident.items()}
        places = (self._places[pick] for pick in picks)
        return self._tensors(np.stack([self._shards[shard][row] for shard, row in places]))

    def _tensors(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        names = EXAMPLE.names or ()
        return {name: torch.from_numpy(rows[name].copy()).to(self._device) for name in names}
