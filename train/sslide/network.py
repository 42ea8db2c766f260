"""SSLIDE's encoder, its two decoders and their losses. The layers are those of DLoc, its source."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import nn

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.place_map import PlaceMap
from hearwhere.edge.features.surfaces import Surfaces, Views
from hearwhere.edge.methods import sslide
from hearwhere.edge.methods.place_network import Features
from hearwhere.edge.rig.model import Rig
from hearwhere.train.sslide.recipe import NO_TARGETS, Design, Learner, Recipe
from hearwhere.train.sslide.targets import compensated_images

SPARSITY = 5e-4  # lambda in equation 7
_XAVIER_GAIN = 0.02
_EMPTY_MAP_LOGIT = -4.5

Norm = Callable[[int], nn.Module]


@dataclass(frozen=True)
class SslideDesign(Design):
    """The defaults are the paper's."""

    method = "sslide"

    views: Views = Views()  # noqa: RUF009 (it is frozen)
    width: int = 64
    blocks: tuple[int, int, int] = (6, 2, 5)  # encoder, localization and multipath decoder
    batch_norm: bool = False  # unlike instance norm, it folds into an INT8 convolution
    multipath: bool = True  # False is the paper's ablation

    def settings(self) -> dict[str, Any]:
        """See `Design`."""
        return {**sslide.SETTINGS, **asdict(self.views)}

    def features(self, rig: Rig, places: PlaceMap) -> Surfaces:
        """See `Design`."""
        return sslide.features(rig, places, self.settings())

    def learner(self, rig: Rig, places: PlaceMap) -> "Sslide":
        """See `Design`."""
        return Sslide(self, len(rig.arrays))

    def side_targets(self, features: Features, spectra: Complexes, place: Floats) -> Floats:
        """See `Design`."""
        assert isinstance(features, Surfaces)
        return compensated_images(features, spectra, place) if self.multipath else NO_TARGETS


class Sslide(Learner):
    """The locator is the encoder and the localization decoder."""

    def __init__(self, design: SslideDesign, arrays: int) -> None:
        super().__init__()
        norm: Norm = nn.BatchNorm2d if design.batch_norm else nn.InstanceNorm2d
        width, (shared, locating, cleaning) = design.width, design.blocks
        self.locator = nn.Sequential(
            _encoder(arrays * design.views.count, width, shared, norm),
            _decoder(1, width, locating, norm, _EMPTY_MAP_LOGIT * design.batch_norm),
        )
        self.multipath = _decoder(arrays, width, cleaning, norm, 0) if design.multipath else None
        if design.batch_norm:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            return
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
                nn.init.xavier_normal_(layer.weight, _XAVIER_GAIN)
                nn.init.zeros_(layer.bias)

    def forward(
        self, inputs: torch.Tensor, targets: torch.Tensor, side_targets: torch.Tensor
    ) -> torch.Tensor:
        """The sum of the decoders' losses."""
        encoder, decoder = self.locator.children()
        code = encoder(inputs)
        loss = localization_loss(decoder(code).float(), targets)
        if self.multipath is not None:
            loss = loss + multipath_loss(self.multipath(code).float(), side_targets)
        return loss


def multipath_loss(images: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Equation 6, averaged over the batch: each array's L2 distance, which is not squared."""
    return (images - targets).square().sum(dim=(2, 3)).sqrt().mean()


def localization_loss(maps: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Equation 7, averaged over the batch."""
    return multipath_loss(maps, targets) + SPARSITY * maps.abs().sum(dim=(2, 3)).mean()


class _Residual(nn.Module):
    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        first, second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.body = nn.Sequential(first, norm(width), nn.ReLU(), second, norm(width))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.add(images, self.body(images))


class _Doubling(nn.ConvTranspose2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, 2, 1)

    def forward(self, images: torch.Tensor, output_size: list[int] | None = None) -> torch.Tensor:
        if images.is_cuda:
            return super().forward(images)
        with torch.autocast("cpu", enabled=False):  # its bfloat16 kernel is many times slower
            return super().forward(images.float()).to(images.dtype)


def _encoder(channels: int, width: int, blocks: int, norm: Norm) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(channels, channels, 7, padding=3), norm(channels), nn.Tanh()),
        *(nn.Conv2d(channels, width, 7, padding=3), norm(width), nn.ReLU()),
        *(nn.Conv2d(width, 2 * width, 3, 2, 1), norm(2 * width), nn.ReLU()),
        *(nn.Conv2d(2 * width, 4 * width, 3, 2, 1), norm(4 * width), nn.ReLU()),
        *(_Residual(4 * width, norm) for _ in range(blocks)),
    )


def _decoder(channels: int, width: int, blocks: int, norm: Norm, bias: float) -> nn.Sequential:
    last = nn.Conv2d(width, channels, 7, padding=3)
    last.bias = nn.Parameter(torch.full((channels,), float(bias)))
    return nn.Sequential(
        *(_Residual(4 * width, norm) for _ in range(blocks)),
        *(_Doubling(4 * width, 2 * width), norm(2 * width), nn.ReLU()),
        *(_Doubling(2 * width, width), norm(width), nn.ReLU()),
        *(last, nn.Sigmoid()),
    )


_BOTH_VIEWS = Views(whitened=True, bearing=True)
PRESETS = {
    "tiny": Recipe(
        SslideDesign(_BOTH_VIEWS, width=4, blocks=(1, 1, 1), batch_norm=True),
        cell_m=0.5,
        positions=6,
        epochs=2,
        batch=32,
        learning_rate=5e-3,
        error_scenes=2,
        evaluation_clips=2,
    ),
    "quick": Recipe(
        SslideDesign(_BOTH_VIEWS, width=8, blocks=(2, 1, 1), batch_norm=True),
        cell_m=0.25,
        positions=300,
        epochs=3,
        batch=64,
        learning_rate=8e-3,
        error_scenes=100,
        evaluation_clips=30,
    ),
    "small": Recipe(
        SslideDesign(_BOTH_VIEWS, width=16, blocks=(3, 2, 2), batch_norm=True),
        cell_m=0.25,
        positions=2000,
        epochs=3,
        batch=128,
        learning_rate=4e-3,
        error_scenes=800,
        evaluation_clips=100,
    ),
    "paper": Recipe(
        SslideDesign(),
        cell_m=0.05,
        positions=600,
        epochs=50,
        batch=32,
        learning_rate=1e-5,
        error_scenes=150,
        evaluation_clips=30,
        as_published=True,
    ),
}
