"""What to train and for how long."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.place_map import PlaceMap
from hearwhere.edge.methods.place_network import FRAMES, Features
from hearwhere.edge.rig.model import Rig

NO_TARGETS = np.zeros((FRAMES, 0), np.float32)


class Learner(nn.Module):
    """Called, it gives a batch's loss. Only `locator`, from inputs to maps, is exported."""

    locator: nn.Module

    def forward(
        self, inputs: torch.Tensor, targets: torch.Tensor, side_targets: torch.Tensor
    ) -> torch.Tensor:
        """`targets` are `exponential_targets`; `side_targets` are the design's own."""
        raise NotImplementedError


class Design(ABC):
    """A method's network and its inputs."""

    method: ClassVar[str]

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """For the model's metadata."""

    @abstractmethod
    def features(self, rig: Rig, places: PlaceMap) -> Features:
        """The runtime's features, made from `settings` as the runtime makes them."""

    @abstractmethod
    def learner(self, rig: Rig, places: PlaceMap) -> Learner:
        """A new network."""

    def side_targets(self, features: Features, spectra: Complexes, place: Floats) -> Floats:
        """Images from 0 to 1 for a step's frames, if the loss needs more than the place."""
        return NO_TARGETS


@dataclass(frozen=True)
class Recipe:
    """`as_published` keeps to the paper's scenes, and to its Adam at a constant rate."""

    design: Design
    cell_m: float
    positions: int
    epochs: int
    batch: int  # frames, over all processes
    learning_rate: float
    error_scenes: int
    evaluation_clips: int
    as_published: bool = False
    seed: int = 0
