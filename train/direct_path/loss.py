"""Training end to end on the direction: the votes that the weights give must peak at the truth."""

import torch

from hearwhere.edge.features.steering import EDGE_BINS
from hearwhere.edge.methods.direct_path import LEAST_LOG_WEIGHT
from hearwhere.train.direct_path.examples import CANDIDATES

_WINDOWS = ((4, 2.0), (16, 5.0))  # steps pooled, and the weight of their error
_RANGES = ((-12.0, 4.0), (0.0, 5.0))  # of the two outputs; INT8 needs them bounded


def direction_loss(
    logs: torch.Tensor,
    misfits: torch.Tensor,
    errors: torch.Tensor,
    audible: torch.Tensor,
    bins: int,
) -> torch.Tensor:
    """`logs` is the network's output for (scene x step); the rest are fields of `EXAMPLE`."""
    scenes, steps = misfits.shape[:2]
    edges = torch.zeros(logs.shape[-1], device=logs.device)
    edges[:EDGE_BINS] = edges[-EDGE_BINS:] = -100
    log_weights, chosen = (logs[:, 0] + edges).flatten(1).topk(bins, sorted=False)
    sharpness = logs[:, 1].flatten(1).gather(1, chosen).clamp(-2, 7).exp()
    fits = misfits.flatten(0, 1).gather(1, chosen[..., None].expand(-1, -1, CANDIDATES))
    votes = log_weights.clamp(max=6).exp()[..., None] / (
        1 + sharpness[..., None] * (fits / 255) ** 2
    )
    scores = votes.sum(dim=1).reshape(scenes, steps, CANDIDATES)
    excluded = -1e4 * (errors[:, None] < 0)

    # A step's scores are log odds, so bins that say nothing get no weight.
    loss = -(scores + excluded).log_softmax(dim=-1)[..., 0].mean()
    for window, weight in _WINDOWS:
        pooled = scores.reshape(scenes, -1, window, CANDIDATES).sum(dim=2)
        pooled = pooled / (pooled.amax(-1, keepdim=True) - pooled.mean(-1, keepdim=True) + 0.02)
        for temperature in (15, 60):
            belief = (temperature * pooled + excluded).softmax(dim=-1)
            error = (belief * errors[:, None].clamp(0, 0.5)).sum(dim=-1)
            loss = loss + weight / 2 * ((error + 0.003).sqrt().mean(dim=1) * audible).mean()

    # Background alone should leave nothing to steer.
    wasted = (log_weights - LEAST_LOG_WEIGHT + 1).relu().reshape(scenes, -1).mean(dim=1)
    loss = loss + 0.2 * (wasted * ~audible).mean()
    for output, (low, high) in enumerate(_RANGES):
        loss = loss + 0.1 * (logs[:, output] - logs[:, output].clamp(low, high)).square().mean()
    return loss
