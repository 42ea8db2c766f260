"""The training recipe of section 3.2 of the CNN FS-GCC paper, from examples to ONNX files."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from hearwhere.edge.conventions import Floats
from hearwhere.edge.inference.model_file import Metadata
from hearwhere.train.export import export_float, quantize
from hearwhere.train.fitting import load_checkpoint, save_checkpoint
from hearwhere.train.fsgcc.network import UNet

_VALIDATION = 0.2
_HALVE_AFTER, _STOP_AFTER = 3, 10  # epochs with no better validation loss
_LEVELS = 255  # inputs are stored as bytes
_CALIBRATION_EXAMPLES = 200


@dataclass(frozen=True)
class Schedule:
    """The paper gives the epochs, but no batch size."""

    epochs: int = 17
    batch: int = 32
    seed: int = 0


def example_type(planes: int, bands: int, lags: int) -> np.dtype[np.void]:
    """An example's target is its envelope in every band, times that band's gain."""
    return np.dtype(
        [
            ("inputs", np.uint8, (planes, bands, lags)),
            ("gains", np.float32, (bands,)),
            ("envelope", np.float32, (lags,)),
        ]
    )


def make_examples(inputs: Floats, gains: Floats | float, envelopes: Floats) -> np.ndarray:
    """Rows for `inputs` (example, plane, band, lag), which lie between 0 and 1."""
    rows = np.zeros(len(inputs), example_type(*inputs.shape[1:]))
    rows["inputs"] = np.rint(inputs.clip(0, 1) * _LEVELS)
    rows["gains"], rows["envelope"] = gains, envelopes
    return rows


def train_model(
    examples: np.ndarray, schedule: Schedule, metadata: Metadata, device: torch.device, path: Path
) -> Path:
    """Write the INT8 model to `path`, and return the float one's path."""
    checkpoint, float_path = path.with_suffix(".pt"), path.with_suffix(".float.onnx")
    network = fit_unet(examples, schedule, device, checkpoint, (schedule, metadata))
    inputs = examples["inputs"][:: math.ceil(len(examples) / _CALIBRATION_EXAMPLES), None]
    export_float(network.frozen(), inputs.shape[1:], metadata, float_path)
    quantize(float_path, path, inputs / np.float32(_LEVELS))
    return float_path


def fit_unet(
    examples: np.ndarray, schedule: Schedule, device: torch.device, checkpoint: Path, recipe: object
) -> UNet:
    """The network of the best epoch, by Adam on the mean squared error (equation 11).

    The last fifth validates. Examples come scene by scene, so it holds scenes of its own.
    """
    torch.manual_seed(schedule.seed)
    torch.backends.cudnn.benchmark = True  # the shapes never change
    network = UNet(examples["inputs"].shape[1]).to(device)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    inputs, gains, envelopes = (
        torch.from_numpy(examples[name].copy()).to(device)
        for name in ("inputs", "gains", "envelope")
    )

    def loss_of(rows: torch.Tensor) -> torch.Tensor:
        targets = gains[rows, None, :, None] * envelopes[rows, None, None, :]
        return torch.nn.functional.mse_loss(network(inputs[rows] / _LEVELS), targets)

    split = len(examples) - math.ceil(_VALIDATION * len(examples))
    validation = torch.split(torch.arange(split, len(examples), device=device), 4 * schedule.batch)
    state: dict[str, Any] = load_checkpoint(checkpoint, recipe) or {"losses": []}
    losses = state["losses"]
    if losses:
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
    progress = tqdm(desc=checkpoint.stem, total=schedule.epochs, initial=len(losses), unit="epoch")
    with progress:
        while len(losses) < schedule.epochs and stale_epochs(losses) < _STOP_AFTER:
            order = np.random.default_rng([schedule.seed, len(losses)]).permutation(split)
            network.train()
            for rows in torch.split(torch.from_numpy(order).to(device), schedule.batch):
                optimizer.zero_grad()
                torch.autograd.backward(loss_of(rows))
                optimizer.step()
            network.eval()
            with torch.no_grad():
                total = sum(loss_of(rows) * len(rows) for rows in validation)
            losses.append(float(total) / (len(examples) - split))
            if (stale := stale_epochs(losses)) == 0:
                state["best"] = copy.deepcopy(network.state_dict())
            elif stale % _HALVE_AFTER == 0:
                optimizer.param_groups[0]["lr"] /= 2
            state |= {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            save_checkpoint(checkpoint, recipe, state)
            progress.set_postfix(validation=f"{losses[-1]:.5f}", refresh=False)
            progress.update()
    network.load_state_dict(state["best"])
    return network.eval()


def stale_epochs(losses: list[float]) -> int:
    """How many epochs have passed since the lowest loss."""
    return len(losses) - 1 - int(np.argmin(losses)) if losses else 0
