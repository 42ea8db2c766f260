"""The network that tells voices from other sounds, with a memory of earlier steps."""

from typing import NamedTuple

import torch
from torch import nn

from hearwhere.edge.features import voice

_DILATIONS = (1, 3, 9)


class Run(NamedTuple):
    """What went into the network, its last layer and the runtime: (batch, step, band, channel)."""

    inputs: torch.Tensor
    hidden: torch.Tensor
    outputs: torch.Tensor


class VoiceNetwork(nn.Module):
    """One step of a recurrent network: (batch, channel, 1, band) to the same.

    The memory is kept outside it, so it is a plain chain of convolutions, all of which are INT8.
    """

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        first = nn.Conv2d(voice.INPUT_SHAPE[1], width, 1)
        layers: list[nn.Module] = [first, nn.ReLU()]
        with torch.no_grad():
            first.weight[:, : voice.HEARD] *= 8
            for dilation in _DILATIONS:
                convolution = nn.Conv2d(width, width, (1, 3), 1, (0, dilation), (1, dilation))
                convolution.weight[:, :, 0, 1] += torch.eye(width)  # which trains as a skip would
                layers += [convolution, nn.ReLU()]
            last = nn.Conv2d(width, voice.OUTPUT_SHAPE[1], 1)
            for values in last.parameters():
                values[voice.ANSWERS : 2 * voice.ANSWERS] = 0
        self.layers = nn.Sequential(*layers, last)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.layers(inputs)
        return outputs

    def run(self, heard: torch.Tensor, fresh: torch.Tensor | None = None) -> Run:
        """Step through cues (batch, step, band, cue), forgetting where `fresh` (batch, step)."""
        rates = torch.from_numpy(voice.MEMORY_RATES).to(heard.device)
        memory, outputs = heard.new_zeros(len(heard), voice.BANDS, voice.MEMORY), []
        inputs, hidden = [], []
        for step, cues in enumerate(heard.unbind(1)):
            if fresh is not None:
                memory = memory * ~fresh[:, step, None, None]
            mean = memory.mean(dim=1, keepdim=True).expand_as(memory)
            inputs.append(torch.cat([cues, memory, mean], dim=2))
            last = self.layers[:-1](inputs[-1][:, None].permute(0, 3, 1, 2))
            hidden.append(last.permute(0, 2, 3, 1)[:, 0])
            outputs.append(self.layers[-1](last).permute(0, 2, 3, 1)[:, 0])
            asked = outputs[-1][..., 2 * voice.ANSWERS :].float() / voice.MEMORY_RANGE
            memory = memory + rates * (asked.clamp(-1, 1) - memory)
        return Run(*(torch.stack(each, dim=1).float() for each in (inputs, hidden, outputs)))


def voice_loss(outputs: torch.Tensor, shares: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The cross-entropy of the bins that may be steered; the rest are fields of an example."""
    shares, odds = shares / 255, outputs[..., : voice.ANSWERS]
    # A quiet step has few such bins, but must not count for nothing.
    weights = weights / (weights.float().sum(dim=(2, 3), keepdim=True) + 255).sqrt()
    # A bin that two sounds share points at neither, and the weaker sound matters as much.
    classes = weights * torch.stack([2 * shares - 1, 1 - 2 * shares]).relu()
    masses = classes.sum(dim=(2, 3, 4), keepdim=True) + 1e-6
    classes = classes * (masses.amax(dim=0) / masses).sqrt().clamp(max=2)
    surprise = -(classes * nn.functional.logsigmoid(torch.stack([odds, -odds]))).sum()
    # All outputs share one scale in INT8, so they must be bounded.
    beyond = (outputs.abs() - 1.5 * voice.MEMORY_RANGE).relu().square().mean()
    return surprise / (classes.sum() + 1e-6) + 0.05 * beyond
