"""The U-Net of section 3.1 of the CNN FS-GCC paper."""

import itertools

import torch
from torch import nn

_KERNEL = (10, 5)  # bands, lags
_WIDTHS = (8, 16, 32, 64)


class UNet(nn.Module):
    """From (batch, plane, band, lag) to (batch, 1, band, lag). Both sides are multiples of 16.

    The layers that the paper lists cannot have the 301,097 parameters that it states. This is the
    nearest reading, with 302,529: the decoder's "64" is the bottleneck itself.
    """

    def __init__(self, planes: int = 1) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            _normalized(nn.Conv2d(before, after, _KERNEL, stride=2, padding=(4, 2)))
            for before, after in itertools.pairwise((planes, *_WIDTHS))
        )
        self.up = nn.ModuleList(
            _normalized(nn.Conv2d(before, after, _KERNEL, padding="same"))
            for before, after in ((64, 32), (32 + 32, 16), (16 + 16, 8))
        )
        # No ReLU here: most of a target is near 0, and an output that went all negative would stay.
        self.last = nn.Conv2d(8 + 8, 1, _KERNEL, padding="same")

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Whoever uses the result clips it at 0."""
        skips = []
        for layer in self.down:
            image = layer(image)
            skips.append(image)
        for layer, skip in zip(self.up, skips[-2::-1], strict=True):
            image = torch.cat([layer(_doubled(image)), skip], dim=1)
        cleaned: torch.Tensor = self.last(_doubled(image))
        return cleaned


def _normalized(convolution: nn.Conv2d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU())


def _doubled(image: torch.Tensor) -> torch.Tensor:
    doubled: torch.Tensor = nn.functional.interpolate(image, scale_factor=2.0)
    return doubled
