"""Concurrent spatial and channel squeeze-and-excitation (Roy et al., 2018).

No departures: the two gated maps are added, and, as in the paper's equations, no layer has a bias.
"""

from torch import Tensor, nn

from fambench.attention.se import SE


class SCSE(nn.Module):
    def __init__(self, channels: int, reduction: int = 2, min_hidden: int = 1) -> None:
        super().__init__()
        self.channel = SE(channels, reduction, min_hidden)
        self.spatial = nn.Sequential(nn.Conv2d(channels, 1, 1, bias=False), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        return self.channel(features) + features * self.spatial(features)
