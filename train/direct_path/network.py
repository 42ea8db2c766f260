"""The network that weighs bins, and the model that holds it beside the voice network."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from hearwhere.edge.errors import InputError
from hearwhere.edge.features import packing, voice
from hearwhere.edge.features.direct_path import FOLD
from hearwhere.edge.features.direct_path import SETTINGS as FIRST_SETTINGS
from hearwhere.edge.features.packing import CUES_SHAPE, CUES_SIZE
from hearwhere.edge.inference.model_file import load_model
from hearwhere.train.direct_path.voice_network import VoiceNetwork

# Kernel and dilation, over (time, frequency). An onset is broadband, so the reach is wide.
_LAYERS = (((1, 1), 1), ((1, 3), 1), ((3, 1), 1), ((1, 3), 3), ((1, 3), 9))


class WeightNetwork(nn.Module):
    """From a batch of `packing.CUES_SHAPE` to one of `packing.LOGS_SHAPE`.

    It sees one step, all of it at once, and keeps no state: the cues carry the past. It has no
    skip connections, which ONNX Runtime would run in float between the INT8 layers.
    """

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = CUES_SHAPE[0]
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
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, packing.LOGS_SHAPE[0], 1))
        start = torch.tensor([-3.0] * FOLD + [2.5] * FOLD + [0.0])
        self.layers[-1].bias = nn.Parameter(start)

    def forward(self, cues: torch.Tensor) -> torch.Tensor:
        logs: torch.Tensor = self.layers(cues)
        return logs


class Model(nn.Module):
    """Both networks, with the input and the output that `packing` describes."""

    def __init__(self) -> None:
        super().__init__()
        self.weights, self.voices = WeightNetwork(), VoiceNetwork()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logs = self.weights(inputs[:, :CUES_SIZE].reshape(1, *CUES_SHAPE))
        heard = inputs[:, CUES_SIZE:].reshape(1, 1, *voice.INPUT_SHAPE).permute(0, 3, 1, 2)
        answers = self.voices(heard).permute(0, 2, 3, 1)
        return torch.cat([logs.reshape(1, -1), answers.reshape(1, -1)], dim=1)

    def start_from(self, path: Path | None) -> bool:
        """Take an INT8 model's weights, or the shipped one's; say if it had a voice network."""
        file = load_model(path, "direct-path", FIRST_SETTINGS)
        stored = {
            tensor.name: onnx.numpy_helper.to_array(tensor).astype(np.float32)
            for tensor in onnx.load_from_string(file.content).graph.initializer
        }
        whole = file.metadata.settings == packing.SETTINGS
        network: nn.Module = self if whole else self.weights
        try:
            state = {name: _floats(stored, name) for name in network.state_dict()}
            network.load_state_dict(state if whole else _with_new_channels(state))
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"{file.path}: its layers are not those that training makes. Give the INT8 file "
                "that `edge-train direct-path` wrote."
            ) from error
        return whole


def _with_new_channels(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """A network of release 0.2.0 had no cues to the common mode, and one output less."""
    first, *_, last, last_bias = state
    state[first][:, -packing.COMMON_CUES :] = 0
    for name in (last, last_bias):
        state[name] = torch.cat([state[name], torch.zeros_like(state[name][:1])])
    return state


def _floats(stored: dict[str, np.ndarray], name: str) -> torch.Tensor:
    if name in stored:
        return torch.from_numpy(stored[name])
    scales = stored[f"{name}_scale"].reshape(-1, 1, 1, 1)
    return torch.from_numpy(stored[f"{name}_quantized"] * scales)
