"""A training loop that resumes from its checkpoint."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from hearwhere.edge.atomic import replacing
from hearwhere.edge.errors import InputError

_CHECKPOINT_EVERY_S = 30.0


def pick_device(name: str) -> torch.device:
    """`auto` takes CUDA where there is one."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "This torch finds no CUDA device. Install a CUDA build, or use --device cpu."
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fast_precision(device: torch.device) -> torch.autocast:
    """A context that computes in bfloat16 where the hardware has it, at over twice the speed."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported())
    return torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported())


def save_checkpoint(path: Path, recipe: object, state: dict[str, Any]) -> None:
    """Write atomically. `recipe` is whatever must be the same for a run to resume from it."""
    with replacing(path) as partial:
        torch.save({"recipe": repr(recipe), **state}, partial)


def load_checkpoint(path: Path, recipe: object) -> dict[str, Any] | None:
    """The state saved at `path`, if any."""
    if not path.exists():
        return None
    state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    if state.pop("recipe") != repr(recipe):
        raise InputError(
            f"{path} is from a run with other settings or data. Repeat that command to resume it, "
            "or choose another --work folder."
        )
    return state


def fit(
    network: torch.nn.Module,
    loss_at: Callable[[int], torch.Tensor],
    *,
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    recipe: object,
    make_optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW,
) -> None:
    """An optimizer under a one-cycle schedule.

    `loss_at(step)` must draw its batch from `step` alone, so that a resumed run ends where an
    unbroken one would.
    """
    optimizer = make_optimizer(network.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=max(steps, 40), pct_start=0.05, final_div_factor=30
    )
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "schedule": schedule}
    done = 0
    if state := load_checkpoint(checkpoint, recipe):
        done = state["done"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    network.train()
    saved = time.monotonic()
    progress = tqdm(range(done, steps), checkpoint.stem, steps, initial=done, mininterval=5)
    for step in progress:
        loss = loss_at(step)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step + 1 == steps or time.monotonic() - saved > _CHECKPOINT_EVERY_S:
            states = {name: part.state_dict() for name, part in parts.items()}
            save_checkpoint(checkpoint, recipe, {"done": step + 1, **states})
            progress.set_postfix(loss=f"{loss.item():.4f}")
            saved = time.monotonic()
    network.eval()
