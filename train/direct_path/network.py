"""The network that weighs bins."""

import torch
from torch import nn

from hearwhere.edge.features.direct_path import BINS, FOLD, FRAMES, INPUT_SHAPE

_ROWS = FRAMES // FOLD
# As an index, since ONNX Runtime would merge a transposition with its own into a slow one.
_UNFOLD = [frame % FOLD * _ROWS + frame // FOLD for frame in range(FRAMES)]
# Kernel and dilation, over (time, frequency). An onset is broadband, so the reach is wide.
_LAYERS = (((1, 1), 1), ((1, 3), 1), ((3, 1), 1), ((1, 3), 3), ((1, 3), 9))


class WeightNetwork(nn.Module):
    """(batch, plane, frame, bin) cues to (batch, log weight/log sharpness, frame, bin).

    It sees one step, all of it at once, and keeps no state: the cues carry the past. It has no
    skip connections, which ONNX Runtime would run in float between the INT8 layers.
    """

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = INPUT_SHAPE[1] * FOLD
        for kernel, dilation in _LAYERS:
            padding = (kernel[0] // 2, kernel[1] // 2 * dilation)
            convolution = nn.Conv2d(channels, width, kernel, 1, padding, (1, dilation))
            with torch.no_grad():
                if channels == width:  # starting near the identity trains as a skip would
                    centre = convolution.weight[:, :, kernel[0] // 2, kernel[1] // 2]
                    centre += torch.eye(width)
                else:
                    convolution.weight *= 4
            layers += [convolution, nn.ReLU()]
            channels = width
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, 2 * FOLD, 1))
        start = torch.tensor([-3.0, 2.5]).repeat_interleave(FOLD)
        self.layers[-1].bias = nn.Parameter(start)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        channels = INPUT_SHAPE[1] * FOLD
        folded = planes.reshape(-1, INPUT_SHAPE[1], _ROWS, FOLD, BINS).transpose(2, 3)
        logs: torch.Tensor = self.layers(folded.reshape(-1, channels, _ROWS, BINS))
        return logs.reshape(-1, 2, FRAMES, BINS)[:, :, _UNFOLD]
