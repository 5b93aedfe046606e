"""UNet (Ronneberger et al., 2015), with padded convolutions and BatchNorm. Nine sites."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from fambench.networks.layers import conv_stack, narrow, pad_like
from fambench.networks.sites import Backbone


class UNetEncoder(nn.Module):
    """Five levels; returns each one's features, the finest first."""

    def __init__(self, width: float) -> None:
        super().__init__()
        self.widths = narrow(width, 64, 128, 256, 512, 1024)
        self.levels = nn.ModuleList(
            conv_stack([inputs, outputs, outputs])
            for inputs, outputs in pairwise([1, *self.widths])
        )
        self.pool = nn.MaxPool2d(2)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for level in self.levels:
            maps.append(level(self.pool(maps[-1]) if maps else image))
        return maps


class UpNode(nn.Module):
    """Upsample the map from below, join it with this level's skips, and convolve twice."""

    def __init__(self, below: int, channels: int, skips: int, kernel: int, norm: bool) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(below, channels, kernel, 2, padding=kernel // 2 - 1)
        self.convs = conv_stack([channels * (skips + 1), channels, channels], norm)

    def forward(self, below: Tensor, *skips: Tensor) -> Tensor:
        return self.convs(torch.cat([pad_like(self.up(below), skips[0]), *skips], 1))


class UNet(Backbone):
    def __init__(self, width: float) -> None:
        super().__init__()
        self.encoder = UNetEncoder(width)
        self.decoder = nn.ModuleList(
            UpNode(below, channels, skips=1, kernel=2, norm=True)
            for below, channels in pairwise(reversed(self.encoder.widths))
        )
        self.head = nn.Conv2d(self.encoder.widths[0], 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        *skips, features = self.encoder(image)
        for node in self.decoder:
            features = node(features, skips.pop())
        return self.head(features)
