"""Chakrabarty and Habets's CNN as SSLIDE sizes it, with the map's cells as its classes."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from hearwhere.edge.features.phase_map import PhaseMap
from hearwhere.edge.features.place_map import PlaceMap
from hearwhere.edge.methods import phase_cnn
from hearwhere.edge.rig.model import Rig
from hearwhere.train.sslide import network as sslide
from hearwhere.train.sslide.recipe import Design, Learner

_DROPOUT = 0.5


@dataclass(frozen=True)
class CnnDesign(Design):
    """The defaults are the paper's."""

    method = "phase-cnn"

    relative: bool = False
    filters: int = 64
    units: int = 512
    batch_norm: bool = False

    def settings(self) -> dict[str, Any]:
        """See `Design`."""
        return {**phase_cnn.SETTINGS, "relative": self.relative}

    def features(self, rig: Rig, places: PlaceMap) -> PhaseMap:
        """See `Design`."""
        return phase_cnn.features(rig, places, self.settings())

    def learner(self, rig: Rig, places: PlaceMap) -> "PhaseCnn":
        """See `Design`."""
        return PhaseCnn(self, self.features(rig, places).shape, places)


class PhaseCnn(Learner):
    """Each convolution joins neighbouring microphones, until one row is left."""

    def __init__(self, design: CnnDesign, shape: tuple[int, int, int], places: PlaceMap) -> None:
        super().__init__()
        channels, mics, bins = shape
        layers: list[nn.Module] = []
        for _ in range(mics - 1):
            join = nn.Conv2d(channels, design.filters, (2, 1))
            nn.init.kaiming_normal_(join.weight)  # or the signal dies in so many plain layers
            layers += [join, *[nn.BatchNorm2d(design.filters)] * design.batch_norm, nn.ReLU()]
            channels = design.filters
        layers.append(nn.Flatten())
        for inputs in (channels * bins, design.units):
            dense = nn.Linear(inputs, design.units)
            layers += [dense, *[nn.BatchNorm1d(design.units)] * design.batch_norm, nn.ReLU()]
        layers += [nn.Dropout(_DROPOUT), nn.Linear(design.units, places.rows * places.columns)]
        self.locator = nn.Sequential(
            nn.Sequential(*layers), nn.Softmax(1), nn.Unflatten(1, (1, places.rows, places.columns))
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, inputs: torch.Tensor, targets: torch.Tensor, side_targets: torch.Tensor
    ) -> torch.Tensor:
        """Cross-entropy. A talker between cells belongs to each in part."""
        logits, shares = next(self.locator.children())(inputs).float(), targets.flatten(1)
        return nn.functional.cross_entropy(logits, shares / shares.sum(dim=1, keepdim=True))


PRESETS = {
    "tiny": replace(sslide.PRESETS["tiny"], design=CnnDesign(True, 4, 16, batch_norm=True)),
    "quick": replace(sslide.PRESETS["quick"], design=CnnDesign(True, 16, 128, batch_norm=True)),
    "small": replace(
        sslide.PRESETS["small"],
        design=CnnDesign(True, 16, 256, batch_norm=True),
        epochs=6,
        batch=256,
        error_scenes=400,
    ),
    # SSLIDE does not say how it trained this baseline; 1e-3 is Adam's usual rate.
    "paper": replace(
        sslide.PRESETS["paper"], design=CnnDesign(), cell_m=0.25, batch=512, learning_rate=1e-3
    ),
}
