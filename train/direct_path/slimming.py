"""A narrow network that imitates a wide one, so as to give the same weights at less cost."""

import torch

from hearwhere.edge.methods.direct_path import LEAST_LOG_WEIGHT
from hearwhere.train.direct_path.network import WeightNetwork


def pruned(wide: WeightNetwork, width: int, planes: torch.Tensor) -> WeightNetwork:
    """Keeps the channels that move the next layer most on `planes`, and the others' means."""
    narrow = WeightNetwork(width).to(planes.device)
    outputs: list[torch.Tensor] = []
    hooks = [
        relu.register_forward_hook(lambda _, __, output: outputs.append(output))
        for relu in list(wide.layers)[1::2]
    ]
    with torch.no_grad():
        wide(planes)
        for hook in hooks:
            hook.remove()
        state = {name: tensor.clone() for name, tensor in wide.state_dict().items()}
        for index, output in enumerate(outputs):
            this, following = f"layers.{2 * index}.", f"layers.{2 * index + 2}."
            onward = state[following + "weight"]
            effects = output.std((0, 2, 3)) * onward.square().sum((0, 2, 3)).sqrt()
            kept, dropped = effects.argsort(descending=True).tensor_split([width])
            means = output.mean((0, 2, 3))[dropped]
            state[following + "bias"] += onward[:, dropped].sum((2, 3)) @ means
            state[following + "weight"] = onward[:, kept]
            for part in ("weight", "bias"):
                state[this + part] = state[this + part][kept]
    narrow.load_state_dict(state)
    return narrow


def imitation_loss(logs: torch.Tensor, model_logs: torch.Tensor) -> torch.Tensor:
    """Each bin counts as far as either network would let it vote within its step."""
    heavier = torch.maximum(logs[:, 0].detach(), model_logs[:, 0])
    level = heavier.flatten(1).logsumexp(1)[:, None, None] - 4
    counts = (0.5 * (heavier - level.clamp(min=LEAST_LOG_WEIGHT))).exp().clamp(0.02, 3)
    return ((logs - model_logs).square().sum(1) * counts).mean()
