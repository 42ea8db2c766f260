"""Epochs of Adam over frames, on one process or several, keeping the best network in validation."""

import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm import tqdm

from hearwhere.train.fitting import fast_precision, load_checkpoint, save_checkpoint
from hearwhere.train.sslide.examples import LEVELS, Examples
from hearwhere.train.sslide.recipe import Learner, Recipe
from hearwhere.train.sslide.targets import exponential_targets
from hearwhere.train.sslide.team import Team

_CHECKPOINT_EVERY_S = 30.0
_WARM_UP = 0.05  # of all steps
_STEPS_BEFORE_GRAPH = 3


class Fitting:
    """One network's training. It resumes from `checkpoint` if that was saved for `identity`."""

    def __init__(
        self,
        learner: Learner,
        cells: torch.Tensor,
        recipe: Recipe,
        team: Team,
        checkpoint: Path,
        identity: object,
    ) -> None:
        self._learner, self._cells = learner.to(team.device), cells.to(team.device)
        self._recipe, self._team = recipe, team
        self._checkpoint, self._identity = checkpoint, identity
        self._optimizer = _optimizer(learner, recipe, team.device)
        self.done = 0
        self.errors_m: list[float] = []  # in validation, after each epoch
        self._best = copy.deepcopy(learner.locator.state_dict())
        if state := load_checkpoint(checkpoint, identity):
            self.done, self.errors_m, self._best = state["done"], state["errors_m"], state["best"]
            learner.load_state_dict(state["network"])
            # Only the moments: the rest depends on the device, which may have changed.
            moments = {**self._optimizer.state_dict(), "state": state["moments"]}
            self._optimizer.load_state_dict(moments)

    def run(self, examples: Examples, validation: Examples | None, epoch_steps: int) -> None:
        """Train on this process's `examples`. The leader has the `validation` set."""
        recipe, team = self._recipe, self._team
        examples, steps = examples.near(team.device), recipe.epochs * epoch_steps
        share = min(recipe.batch // team.size, len(examples))
        batch = Examples(*(t[:share].to(team.device, copy=True) for t in examples))
        learn, order, saved = self._stepper(batch), None, time.monotonic()
        progress = tqdm(
            range(self.done, steps),
            self._checkpoint.stem,
            steps,
            initial=self.done,
            mininterval=5,
            disable=not team.leads,
        )
        for step in progress:
            # All chance comes from the step, so a resumed run ends where an unbroken one would.
            epoch, turn = divmod(step, epoch_steps)
            if order is None or turn == 0:
                shuffler = torch.Generator().manual_seed(recipe.seed * 100_003 + epoch)
                order = torch.randperm(len(examples), generator=shuffler).to(examples.places.device)
            for source, target in zip(examples, batch, strict=True):
                target.copy_(source[order[turn * share : (turn + 1) * share]])
            torch.manual_seed((recipe.seed * 1_000_003 + step) * team.size + team.rank)
            self._optimizer.param_groups[0]["lr"].fill_(_rate(recipe, (step + 0.5) / steps))
            learn()
            self.done = step + 1
            if validation is not None and turn + 1 == epoch_steps:
                self._validate(validation)
                progress.set_postfix(validation_m=f"{self.errors_m[-1]:.3f}", refresh=False)
            if team.leads and (
                self.done == steps or time.monotonic() - saved > _CHECKPOINT_EVERY_S
            ):
                self._save()
                saved = time.monotonic()

    def best_locator(self) -> nn.Module:
        """As it was after the epoch with the least error in validation."""
        self._learner.locator.load_state_dict(self._best)
        return self._learner.locator.eval()

    def _stepper(self, batch: Examples) -> Callable[[], None]:
        """A function that learns from whatever is in `batch`."""
        network: nn.Module = self._learner.train()
        if self._team.size > 1:
            network = nn.parallel.DistributedDataParallel(network)

        def learn() -> None:
            self._optimizer.zero_grad()
            targets = exponential_targets(self._cells, batch.places)
            with fast_precision(self._team.device):
                loss = network(batch.inputs / LEVELS, targets, batch.side_targets / LEVELS)
            loss.backward()
            self._optimizer.step()

        if self._team.device.type != "cuda":
            return learn
        torch.backends.cudnn.benchmark = True
        return _Graphed(learn) if self._team.size == 1 else learn

    def _validate(self, examples: Examples) -> None:
        locator, cells, misses = self._learner.locator.eval(), self._cells.flatten(0, 1), []
        size, device = self._recipe.batch, self._team.device
        with torch.no_grad(), fast_precision(self._team.device):
            for inputs in torch.split(examples.inputs, size):
                misses.append(cells[locator(inputs.to(device) / LEVELS).flatten(1).argmax(dim=1)])
        error_m = (torch.cat(misses).cpu() - examples.places)[:, :2].norm(dim=1).mean().item()
        if error_m <= min(self.errors_m, default=math.inf):
            self._best = copy.deepcopy(locator.state_dict())
        self.errors_m.append(error_m)
        locator.train()

    def _save(self) -> None:
        state: dict[str, Any] = {"done": self.done, "errors_m": self.errors_m, "best": self._best}
        state["network"] = self._learner.state_dict()
        state["moments"] = self._optimizer.state_dict()["state"]
        save_checkpoint(self._checkpoint, self._identity, state)


def _optimizer(learner: Learner, recipe: Recipe, device: torch.device) -> torch.optim.Optimizer:
    # A graph reads the rate from a tensor.
    options: dict[str, Any] = {"lr": torch.tensor(recipe.learning_rate, device=device)}
    options |= {"fused": True, "capturable": device.type == "cuda"}
    if recipe.as_published:
        return torch.optim.Adam(
            learner.parameters(), betas=(0.5, 0.999), weight_decay=1e-5, **options
        )
    return torch.optim.AdamW(learner.parameters(), betas=(0.9, 0.99), weight_decay=0.1, **options)


def _rate(recipe: Recipe, progress: float) -> float:
    if recipe.as_published:
        return recipe.learning_rate
    return recipe.learning_rate * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


class _Graphed:
    """Replays a step as one CUDA graph: a small network spends its time launching kernels."""

    def __init__(self, learn: Callable[[], None]) -> None:
        self._learn, self._calls = learn, 0
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= _STEPS_BEFORE_GRAPH:  # these choose algorithms and allocate the moments
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                self._learn()
            torch.cuda.synchronize()
            return
        if self._calls == _STEPS_BEFORE_GRAPH + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._learn()
        self._graph.replay()
