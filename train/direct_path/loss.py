"""Training end to end on the direction: the votes that the weights give must peak at the truth."""

import torch
from torch import nn

from hearwhere.edge.methods.direct_path import LEAST_LOG_WEIGHT
from hearwhere.train.direct_path.examples import CANDIDATES, COMMON_MODE, FURTHEST_PAIR

# Steps pooled, and the weight of their error: in a whole scene, and in a row of short clips.
_WINDOWS = ((4, 2.0, 9.0), (16, 5.0, 0.0))
_ANCHORING = 0.4
_FITTING = 100  # a misfit of 0.15, as examples store it
_WORST_ERROR, _SPIKE_BINS = 0.5, 2
_RANGES = ((-12.0, 4.0), (0.0, 5.0))  # of the two outputs; INT8 needs them bounded


def direction_loss(
    logs: torch.Tensor,
    misfits: torch.Tensor,
    errors: torch.Tensor,
    audible: torch.Tensor,
    fresh: torch.Tensor,
    *,
    bins: int,
) -> torch.Tensor:
    """`logs` is (scene x step, weight/sharpness, bin); the rest are fields of `EXAMPLE`."""
    scenes, steps = misfits.shape[:2]
    log_weights, chosen = logs[:, 0].topk(bins, sorted=False)
    sharpness = logs[:, 1].gather(1, chosen).clamp(-2, 7).exp()
    fits = misfits.flatten(0, 1).gather(1, chosen[..., None].expand(-1, -1, CANDIDATES))
    weights, fits = log_weights.clamp(max=6).exp(), (fits / 255) ** 2
    rows = weights[..., None] / (1 + sharpness[..., None] * fits)
    scores = rows.sum(dim=1).reshape(scenes, steps, CANDIDATES)
    excluded = -1e4 * (errors[:, None] < 0)

    # A step's scores are log odds, so bins that say nothing get no weight.
    loss = -(scores + excluded).log_softmax(dim=-1)[..., 0].mean()
    # A heavy bin of noise makes a spike somewhere, which so few candidates would seldom meet.
    spikes = (weights / (1 + sharpness * fits.amin(dim=-1) / 2) - rows[..., 0]).relu()
    excluded = nn.functional.pad(excluded, (0, 1))
    errors = nn.functional.pad(errors, (0, 1), value=_WORST_ERROR).clamp(0, _WORST_ERROR)
    for window, if_whole, if_short in _WINDOWS:
        weight = audible * torch.where(_is_short(fresh), if_short, if_whole)
        pooled = scores.reshape(scenes, -1, window, CANDIDATES).sum(dim=2)
        spike = spikes.reshape(*pooled.shape[:2], -1).topk(_SPIKE_BINS).values.sum(-1, True)
        stray = pooled[..., FURTHEST_PAIR].mean(-1, keepdim=True) + spike
        contrast = pooled.amax(-1, keepdim=True) - pooled.mean(-1, keepdim=True) + 0.02
        pooled = torch.cat([pooled, stray], dim=-1) / contrast
        for temperature in (15, 60):
            belief = (temperature * pooled + excluded).softmax(dim=-1)
            error = (belief * errors[:, None]).sum(dim=-1)
            loss = loss + (weight / 2 * (error + 0.003).sqrt().mean(dim=1)).mean()

    # Background alone should leave nothing to steer.
    wasted = (log_weights - LEAST_LOG_WEIGHT + 1).relu().reshape(scenes, -1).mean(dim=1)
    loss = loss + 0.2 * (wasted * ~audible).mean()
    for output, (low, high) in enumerate(_RANGES):
        loss = loss + 0.1 * (logs[:, output] - logs[:, output].clamp(low, high)).square().mean()
    return loss


def forgetting_loss(
    logs: torch.Tensor,
    earlier: torch.Tensor,
    voiced: torch.Tensor,
    batch: dict[str, torch.Tensor],
    bins: int,
) -> torch.Tensor:
    """How far heavy bins have strayed from an `earlier` model's outputs, where those were sound.

    A brief training would lose the precision that a long one gained. So voices, and bins that
    point at a source, are held. Other bins are left free, and so are short clips.
    """
    heavy = torch.maximum(logs[:, 0], earlier[:, 0]).detach().topk(bins, sorted=False)
    fits, steps = batch["misfits"].flatten(0, 1), batch["fresh"].shape[1]
    truth, common = (fits[..., n].gather(1, heavy.indices) for n in (0, COMMON_MODE))
    audible, short = (
        flags.repeat_interleave(steps)[:, None]
        for flags in (batch["audible"], _is_short(batch["fresh"]))
    )
    held = torch.where(
        audible & (truth < common.clamp(max=_FITTING)), 1, voiced.gather(1, heavy.indices)
    )
    counts = heavy.values.clamp(max=0).exp() * held * ~short
    strayed = (logs - earlier).square().sum(dim=1).gather(1, heavy.indices)
    return _ANCHORING * (counts * strayed).sum() / (counts.sum() + 1)


def _is_short(fresh: torch.Tensor) -> torch.Tensor:
    return fresh.sum(dim=1) > 1
