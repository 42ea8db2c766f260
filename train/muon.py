"""Muon (Jordan et al., 2024): momentum whose matrices are made orthogonal before each step."""

from collections.abc import Iterable
from typing import Any

import torch

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_WEIGHT_DECAY = 0.02


class Muon(torch.optim.Optimizer):
    """Small networks need a fraction of Adam's steps. Torch's own Muon takes no convolutions."""

    def __init__(self, parameters: Iterable[torch.nn.Parameter], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Each parameter moves by about a fifth of the learning rate, as it would with Adam."""
        for group in self.param_groups:
            for values in group["params"]:
                mean = self.state[values].setdefault("mean", torch.zeros_like(values))
                mean.lerp_(values.grad, 1 - group["momentum"])
                ahead = values.grad.lerp(mean, group["momentum"])
                matrix = _orthogonal(ahead.reshape(len(values), -1))
                size = 0.2 * max(matrix.shape) ** 0.5
                values.mul_(1 - _WEIGHT_DECAY * group["lr"])
                values.sub_(matrix.reshape(values.shape), alpha=group["lr"] * size)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """With all singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
