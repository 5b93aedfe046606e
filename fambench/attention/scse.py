"""Concurrent spatial and channel squeeze-and-excitation (Roy et al., 2018).

By default this is the paper's form: the two gated maps are added, and no layer has a bias. The
authors' code takes their maximum and has biases, which is `scse,combine=max,bias=True`.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import CONV, checked_dims, require_map
from fambench.attention.gates import ChannelMLP
from fambench.attention.se import SE
from fambench.errors import unknown_name

COMBINATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "max": torch.maximum,
}


class SCSE(nn.Module):
    def __init__(
        self,
        channels: int,
        reduction: int = 2,
        min_hidden: int = 1,
        combine: str = "sum",
        bias: bool = False,
        spatial_dims: int = 2,
    ) -> None:
        super().__init__()
        if combine not in COMBINATIONS:
            raise unknown_name("value of combine:", str(combine), COMBINATIONS)
        self.combine = combine
        self.spatial_dims = checked_dims(spatial_dims)
        self.channel = SE(channels, reduction, min_hidden, spatial_dims)
        if bias:
            self.channel.mlp = ChannelMLP(channels, reduction, min_hidden, bias=True)
        self.spatial = nn.Sequential(CONV[spatial_dims](channels, 1, 1, bias=bias), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        return COMBINATIONS[self.combine](self.channel(features), features * self.spatial(features))
