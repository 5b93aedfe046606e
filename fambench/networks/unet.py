"""UNet (Ronneberger et al., 2015), with padded convolutions and BatchNorm. Nine sites in 2-D.

In 3-D its levels follow the size of the patch, as nnU-Net's do: a side is halved for as long as 8
voxels are left, for two to five levels. So 32x48x32 gets three levels, and five sites.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import CONV
from fambench.networks.backbone import Backbone
from fambench.networks.layers import conv_stack, narrow, pad_to
from fambench.networks.sites import Site
from fambench.records.base import shape_text

WIDTHS = (64, 128, 256, 512, 1024)
MIN_POOLED_SIDE = 8
MAX_POOL = {2: nn.MaxPool2d, 3: nn.MaxPool3d}
TRANSPOSED: dict[int, Callable[..., nn.Module]] = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
Step = tuple[int, ...]
"""What each side is divided by from one level to the next."""
STEPS_IN_2D: list[Step] = [(2, 2)] * 4


def steps_for(size: Sequence[int]) -> list[Step]:
    steps: list[Step] = []
    while len(steps) < len(WIDTHS) - 1 and max(size) >= 2 * MIN_POOLED_SIDE:
        steps.append(tuple(2 if side >= 2 * MIN_POOLED_SIDE else 1 for side in size))
        size = [side // by for side, by in zip(size, steps[-1], strict=True)]
    return steps or [(2,) * len(size)]


class UNetEncoder(nn.Module):
    """Returns each level's features, the finest first."""

    def __init__(self, width: float, in_channels: int, steps: list[Step]) -> None:
        super().__init__()
        dims = len(steps[0])
        self.widths = narrow(width, *WIDTHS[: len(steps) + 1])
        self.levels = nn.ModuleList(
            conv_stack([inputs, outputs, outputs], spatial_dims=dims)
            for inputs, outputs in pairwise([in_channels, *self.widths])
        )
        # One module for each kind of step, which in 2-D is one in all.
        self.pool_names = ["pool" if min(s) == 2 else f"pool_{shape_text(s)}" for s in steps]
        for name, step in zip(self.pool_names, steps, strict=True):
            self.add_module(name, MAX_POOL[dims](step))

    def forward(self, image: Tensor) -> list[Tensor]:
        first, *deeper = self.levels
        maps = [first(image)]
        for name, level in zip(self.pool_names, deeper, strict=True):
            maps.append(level(getattr(self, name)(maps[-1])))
        return maps


class UpNode(nn.Module):
    """Upsample the map from below, join it with this level's skips, and convolve twice."""

    def __init__(self, up: nn.Module, channels: int, skips: int, norm: bool, dims: int) -> None:
        super().__init__()
        self.up = up
        self.skip = Site(channels, gating_channels=channels)
        self.convs = conv_stack([channels * (skips + 1), channels, channels], norm, dims)

    def forward(self, below: Tensor, from_encoder: Tensor, *others: Tensor) -> Tensor:
        # Pooling drops a row from an odd side.
        upsampled = pad_to(self.up(below), from_encoder.shape[2:])
        return self.convs(torch.cat([upsampled, self.skip(from_encoder, upsampled), *others], 1))


class UNet(Backbone):
    def __init__(
        self,
        width: float,
        in_channels: int = 1,
        outputs: int = 1,
        volume: Sequence[int] | None = None,
    ) -> None:
        """It is 3-D if it is given the size of the `volume` that it will be trained on."""
        super().__init__()
        self.steps = steps_for(volume) if volume else STEPS_IN_2D
        self.input_channels, self.spatial_dims = in_channels, len(self.steps[0])
        self.encoder = UNetEncoder(width, in_channels, self.steps)
        widths, dims = self.encoder.widths, self.spatial_dims
        self.decoder = nn.ModuleList(
            UpNode(TRANSPOSED[dims](below, channels, step, step), channels, 1, True, dims)
            for (below, channels), step in zip(
                pairwise(widths[::-1]), self.steps[::-1], strict=True
            )
        )
        self.head = CONV[dims](widths[0], outputs, 1)
        if volume:
            self.remark = (
                f"For {shape_text(tuple(volume))}, the 3-D UNet has {len(widths)} levels, "
                f"of {'-'.join(map(str, widths))} channels."
            )

    def padded_size(self, size: Sequence[int]) -> tuple[int, ...]:
        """Each side keeps two values at the deepest level."""
        by_axis = zip(size, zip(*self.steps, strict=True), strict=True)
        return tuple(max(side, 2 * prod(steps)) for side, steps in by_axis)

    def forward(self, image: Tensor) -> Tensor:
        *skips, features = self.encoder(image)
        for node in self.decoder:
            features = node(features, skips.pop())
        return self.head(features)
