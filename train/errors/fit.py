"""Fitting an error model by maximum likelihood."""

import functools
import hashlib
import math
from pathlib import Path

import numpy as np
import torch
from torch import nn

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.fusion.measurements import DEGREES_OF_FREEDOM
from hearwhere.edge.methods.error_model import HIDDEN, MAX_STRETCH, SIGMA_RANGE, TRAITS, ErrorModel
from hearwhere.train.errors.peaks import PEAK, room_peaks
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.shards import load_shards, simulate_shards

_BATCH = 2048
_WIDEST_SOURCE = 0.1  # a peak that scatters more than this is not worth calling a source


def fit_method_errors(
    name: str, model: Path | None, recordings: Recordings, work: Path, rooms: int, seed: int
) -> ErrorModel:
    """The error model of a method that serves any array."""
    digest = model and hashlib.sha256(model.read_bytes()).hexdigest()
    shards = simulate_shards(
        work,
        f"peaks-{name}",
        functools.partial(room_peaks, name=name, model=model, recordings=recordings),
        count=rooms,
        seed=seed,
        depends_on=(recordings, digest),
        bytes_each=800 * PEAK.itemsize,
    )
    return fit_errors(load_shards(shards), seed)


def fit_errors(peaks: np.ndarray, seed: int = 0) -> ErrorModel:
    """Each peak is a source, with Student's t about the truth, or else falls anywhere."""
    if len(peaks) < 2:
        raise InputError("The method heard nothing in the scenes. Train on more rooms or steps.")
    torch.manual_seed(seed)
    columns = {name: torch.from_numpy(peaks[name].copy()) for name in ("point", "truth", "is_line")}
    mean, spread = peaks["traits"].mean(axis=0), peaks["traits"].std(axis=0)
    # A trait that never varied here must not sway the result elsewhere.
    scale = np.where(spread > 1e-3, 1 / (spread + 1e-3), 0).astype(np.float32)
    traits = torch.from_numpy((peaks["traits"] - mean) * scale)
    layers = [nn.Linear(len(TRAITS), HIDDEN), nn.Linear(HIDDEN, HIDDEN), nn.Linear(HIDDEN, 3)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    steps = int(np.clip(40 * len(peaks) / _BATCH, 300, 8000))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(peaks), (_BATCH,))
        loss = _surprise(network(traits[rows]), **{name: c[rows] for name, c in columns.items()})
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
    first, second, third = (_with_biases(layer) for layer in layers)
    first[:-1] *= scale[:, None]
    first[-1] -= mean @ first[:-1]
    return ErrorModel((first, second, third))


def _surprise(
    out: torch.Tensor, point: torch.Tensor, truth: torch.Tensor, is_line: torch.Tensor
) -> torch.Tensor:
    low, high = SIGMA_RANGE
    log_sigma = math.log(low) + math.log(high / low) * out[:, 1].sigmoid()
    stretched = point * (1 + MAX_STRETCH * out[:, 2:].tanh())
    squared = (stretched - truth).square().sum(dim=1) * (-2 * log_sigma).exp()
    dimensions = 2.0 - is_line.float()
    peak = torch.where(is_line, math.log(0.38), -math.log(2 * math.pi)) - dimensions * log_sigma
    near = peak - (DEGREES_OF_FREEDOM + dimensions) / 2 * (squared / DEGREES_OF_FREEDOM).log1p()
    anywhere = torch.where(is_line, -math.log(2), -math.log(math.pi))
    real, false = nn.functional.logsigmoid(out[:, 0]), nn.functional.logsigmoid(-out[:, 0])
    too_wide = (log_sigma - math.log(_WIDEST_SOURCE)).relu().square()
    return (too_wide - torch.logaddexp(real + near, false + anywhere)).mean()


def _with_biases(layer: nn.Linear) -> Floats:
    return np.ascontiguousarray(torch.vstack([layer.weight.T, layer.bias]).detach().numpy())
