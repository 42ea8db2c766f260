"""Training end to end on the direction: the scores that the weights give must peak at the truth."""

import torch
from torch import nn

from hearwhere.edge.methods.direct_path import LEAST_LOG_WEIGHT
from hearwhere.train.direct_path.examples import CANDIDATES, COMMON_MODE, FURTHEST_PAIR
from hearwhere.train.scenes.training import STEPS

Batch = dict[str, torch.Tensor]  # by field

# Steps pooled, and the weight of their error: in a whole scene, and in a row of short clips.
_WINDOWS = ((4, 2.0, 9.0), (16, 5.0, 0.0))
_ANCHORING, _SILENCING = 3.0, 3.0
_BROADSIDE = 0.1  # a source this near the common mode cannot be told from it by direction
_FITTING = 114  # a misfit of 0.2, as examples store it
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


def common_mode_loss(
    logs: torch.Tensor, voiced: torch.Tensor, batch: Batch, bins: int
) -> torch.Tensor:
    """Bins of noise that reached all channels at once should be too light to be steered."""
    log_weights, chosen = logs[:, 0].topk(bins, sorted=False)
    truth, common = _fits(batch, chosen)
    apart = (batch["errors"][:, COMMON_MODE].abs() > _BROADSIDE) | ~batch["audible"]
    noise = (common < _FITTING) & ((common < truth) | ~_by_step(batch["audible"]))
    noise = noise * _by_step(batch["common"] & apart) * (1 - voiced.gather(1, chosen))
    return _SILENCING * (noise * (log_weights - LEAST_LOG_WEIGHT + 1).relu()).mean()


def forgetting_loss(
    logs: torch.Tensor, earlier: torch.Tensor, voiced: torch.Tensor, batch: Batch, bins: int
) -> torch.Tensor:
    """How far heavy bins have strayed from an `earlier` model's outputs.

    A brief training would lose the precision that a long one gained. In novel scenes only voices
    and bins that point at a source are held, and short clips are left free.
    """
    heavy = torch.maximum(logs[:, 0], earlier[:, 0]).detach().topk(bins, sorted=False)
    truth, common = _fits(batch, heavy.indices)
    on_source = _by_step(batch["audible"]) & (truth < common.clamp(max=_FITTING))
    held = 0.2 * torch.where(on_source, 1, voiced.gather(1, heavy.indices))
    held = torch.where(_by_step(batch["novel"]), held, 1) * ~_by_step(_is_short(batch["fresh"]))
    counts = (heavy.values.clamp(max=0) / 2).exp()
    strayed = (logs - earlier).square().sum(dim=1).gather(1, heavy.indices)
    return _ANCHORING * (counts * held * strayed).sum() / (counts.sum() + 1)


def _fits(batch: Batch, chosen: torch.Tensor) -> list[torch.Tensor]:
    """The chosen bins' misfits to the truth, and to the common mode."""
    return [batch["misfits"].flatten(0, 1)[..., n].gather(1, chosen) for n in (0, COMMON_MODE)]


def _by_step(flags: torch.Tensor) -> torch.Tensor:
    return flags.repeat_interleave(STEPS)[:, None]


def _is_short(fresh: torch.Tensor) -> torch.Tensor:
    return fresh.sum(dim=1) > 1
