"""The U-Net of section 3.1 of the CNN FS-GCC paper."""

import copy
import itertools
from typing import cast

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
            _normalized(UpConvolution(before, after))
            for before, after in ((64, 32), (32 + 32, 16), (16 + 16, 8))
        )
        # No ReLU here: most of a target is near 0, and an output that went all negative would stay.
        self.last = UpConvolution(8 + 8, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Whoever uses the result clips it at 0."""
        skips = []
        for layer in self.down:
            image = layer(image)
            skips.append(image)
        for layer, skip in zip(self.up, skips[-2::-1], strict=True):
            image = torch.cat([layer(image), skip], dim=1)
        cleaned: torch.Tensor = self.last(image)
        return cleaned

    def frozen(self) -> "UNet":
        """A copy for export, whose decoder has fixed kernels with the normalization folded in."""
        copied = copy.deepcopy(self).cpu().eval()
        for index, layer in enumerate(copied.up):
            convolution, norm, _ = layer.children()
            fused = nn.utils.fuse_conv_bn_eval(convolution, norm)  # type: ignore[type-var, arg-type]
            copied.up[index] = cast(UpConvolution, fused).frozen().append(nn.ReLU())
        copied.add_module("last", copied.last.frozen())
        return copied


class UpConvolution(nn.Conv2d):
    """Doubles each side by repeating pixels, then convolves with zero padding.

    Taps that would fall on copies of one pixel are added up first, and the four kinds of output
    pixel are convolved at the input's size. The result is the same, for a third of the work.
    """

    def __init__(self, before: int, after: int) -> None:
        super().__init__(before, after, _KERNEL)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """(batch, before, band, lag) to (batch, after, 2 * band, 2 * lag)."""
        padded = nn.functional.pad(image, (0, 0, 0, 1))
        return torch.pixel_shuffle(torch.conv2d(padded, *self._quarters(), padding=(2, 1)), 2)

    def frozen(self) -> nn.Sequential:
        """The same function in plain layers."""
        weight, bias = (values.detach() for values in self._quarters())
        plain = nn.Conv2d(self.in_channels, len(bias), (7, 3), padding=(3, 1))
        plain.load_state_dict({"weight": nn.functional.pad(weight, (0, 0, 1, 0)), "bias": bias})
        return nn.Sequential(plain, nn.PixelShuffle(2))

    def _quarters(self) -> tuple[torch.Tensor, torch.Tensor]:
        assert self.bias is not None
        rows = [_pair_up(self.weight, 2, shift) for shift in (0, 1)]
        kernels = [_pair_up(row, 3, shift) for row in rows for shift in (0, 1)]
        return torch.stack(kernels, dim=1).flatten(0, 1), self.bias.repeat_interleave(4)


def _pair_up(kernel: torch.Tensor, axis: int, shift: int) -> torch.Tensor:
    """Sums of two neighbouring taps along an axis, after `shift` zeros."""
    size = kernel.shape[axis]
    padded = nn.functional.pad(kernel.movedim(axis, -1), (shift, 2 - size % 2 - shift))
    return (padded[..., ::2] + padded[..., 1::2]).movedim(-1, axis)


def _normalized(convolution: nn.Conv2d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU())
