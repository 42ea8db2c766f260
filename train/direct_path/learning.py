"""Fitting the voice network, and then the weights of the bins."""

import copy
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from hearwhere.edge.features import voice
from hearwhere.edge.features.direct_path import FOLD, STEERED_BINS
from hearwhere.edge.features.packing import SURE_ODDS
from hearwhere.train.direct_path.loss import (
    Batch,
    common_mode_loss,
    direction_loss,
    forgetting_loss,
)
from hearwhere.train.direct_path.network import Model
from hearwhere.train.direct_path.voice_network import VoiceNetwork, voice_loss
from hearwhere.train.fitting import fast_precision, fit
from hearwhere.train.muon import Muon

_FACTORS = slice(voice.ANSWERS, 2 * voice.ANSWERS)
_FRESH_RATE = 0.025


class Lesson(NamedTuple):
    """One network's training."""

    shards: list[Path]
    steps: int
    batch: int  # scenes
    warm_rate: float | None  # the learning rate, if it has been trained before
    seed: int


def fit_voices(network: VoiceNetwork, lesson: Lesson, device: torch.device, work: Path) -> None:
    """From shards of `VOICE_EXAMPLE`."""
    examples = Examples(lesson.shards, device)

    def loss_at(step: int) -> torch.Tensor:
        batch = examples.draw(np.random.default_rng([lesson.seed, step]), lesson.batch)
        with fast_precision(device):
            outputs = network.run(batch.pop("heard") / 127).outputs
        return voice_loss(outputs, **batch)

    _fit(network, loss_at, lesson, device, work / "voices.pt")


def fit_weights(model: Model, lesson: Lesson, device: torch.device, work: Path) -> None:
    """From shards of `EXAMPLE`. Of the voice network, only its say in the weights changes."""
    examples, weigher = Examples(lesson.shards, device), Weigher(model.to(device))
    anchor = copy.deepcopy(weigher) if lesson.warm_rate else None

    def loss_at(step: int) -> torch.Tensor:
        batch = examples.draw(np.random.default_rng([lesson.seed, step]), lesson.batch)
        # Only chosen bins get a gradient, so begin with many, and end with the runtime's number.
        narrowing = max(0.0, 1 - step / (0.6 * lesson.steps)) * (not lesson.warm_rate)
        return weigher.loss(batch, int(STEERED_BINS * 6**narrowing), anchor)

    _fit(weigher, loss_at, lesson, device, work / "weights.pt")
    for own, whole in zip(weigher.factors.parameters(), weigher.last_layer, strict=True):
        whole.data[_FACTORS] = own.data.reshape(whole[_FACTORS].shape)


class Heard(NamedTuple):
    """The weight network's cues, and what the voice network made of the same steps."""

    cues: torch.Tensor
    hidden: torch.Tensor
    no_voice: torch.Tensor


class Weigher(nn.Module):
    """What decides the bins' weights: their own network, and some outputs of the other."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self._run_voices = model.weights, model.voices.run
        self.last_layer = tuple(model.voices.layers[-1].parameters())
        self.factors = nn.Linear(self.last_layer[0].shape[1], voice.ANSWERS)
        for own, whole in zip(self.factors.parameters(), self.last_layer, strict=True):
            own.data = whole.data[_FACTORS].reshape(own.shape).clone()

    def loss(
        self, batch: Batch, bins: int = STEERED_BINS, anchor: "Weigher | None" = None
    ) -> torch.Tensor:
        """For a batch of `EXAMPLE`, of which `bins` are steered in each step."""
        heard = self.hear(batch)
        logs = self.logs(heard)
        truth = (batch[name] for name in ("misfits", "errors", "audible", "fresh"))
        voiced = (1 - heard.no_voice).expand(-1, FOLD, -1, -1).flatten(1)
        loss = direction_loss(logs, *truth, bins=bins) + common_mode_loss(logs, voiced, batch, bins)
        if anchor is None:
            return loss
        with torch.no_grad():
            earlier = anchor.logs(heard)
        return loss + forgetting_loss(logs, earlier, voiced, batch, bins)

    def hear(self, batch: Batch) -> Heard:
        """The part of the work that is not trained."""
        cues = (batch["cues"].flatten(0, 1) / 127).contiguous(memory_format=torch.channels_last)
        with fast_precision(cues.device), torch.no_grad():
            run = self._run_voices(batch["heard"] / 127, batch["fresh"])
        odds = _by_bin(run.outputs[..., : voice.ANSWERS])
        return Heard(cues, run.hidden, (0.5 - odds / (2 * SURE_ODDS)).clamp(0, 1))

    def logs(self, heard: Heard) -> torch.Tensor:
        """(scene x step, weight/sharpness, bin), as `packing.unpack` gives them."""
        with fast_precision(heard.cues.device):
            weights, sharpness, if_no_voice = self.network(heard.cues).float().split(FOLD, dim=1)
        weights = weights + _by_bin(self.factors(heard.hidden)) + heard.no_voice * if_no_voice
        return torch.stack([weights.flatten(1), sharpness.flatten(1)], dim=1)


def _by_bin(answers: torch.Tensor) -> torch.Tensor:
    """From the voice network's (scene, step, band, answer) to (scene x step, 1, row, bin)."""
    split = answers.reshape(-1, 1, voice.BANDS, voice.ROWS, voice.BINS_A_BAND)
    return split.transpose(2, 3).flatten(3)


def _fit(
    network: nn.Module,
    loss_at: Callable[[int], torch.Tensor],
    lesson: Lesson,
    device: torch.device,
    checkpoint: Path,
) -> None:
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    start = hashlib.sha256(
        b"".join(p.detach().cpu().numpy().tobytes() for p in network.parameters())
    )
    fit(
        network,
        loss_at,
        steps=lesson.steps,
        learning_rate=lesson.warm_rate or _FRESH_RATE,
        checkpoint=checkpoint,
        recipe=(lesson[1:], lesson.shards[0].parent.name, len(lesson.shards), start.hexdigest()),
        make_optimizer=Muon,
    )


class Examples:
    """All examples: in a GPU's memory if they fit there, else mapped from disk."""

    def __init__(self, shards: list[Path], device: torch.device) -> None:
        self._shards, self._device = [np.load(path, mmap_mode="r") for path in shards], device
        self._places = [
            (s, row) for s, shard in enumerate(self._shards) for row in range(len(shard))
        ]
        self._resident: Batch = {}
        size = sum(shard.nbytes for shard in self._shards)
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

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        """A batch, by field."""
        picks = rng.integers(len(self._places), size=count)
        if self._resident:
            rows = torch.from_numpy(picks).to(self._device, non_blocking=True)
            return {name: values[rows] for name, values in self._resident.items()}
        places = (self._places[pick] for pick in picks)
        return self._tensors(np.stack([self._shards[shard][row] for shard, row in places]))

    def _tensors(self, rows: np.ndarray) -> Batch:
        names = rows.dtype.names or ()
        return {name: torch.from_numpy(rows[name].copy()).to(self._device) for name in names}
