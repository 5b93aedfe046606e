"""Dual attention (Fu et al., "DANet", 2019): position and channel self-attention side by side.

The convolutions before and after each branch belong to DANet's head and are left out, and the
input is added once, not once for each branch. Memory is quadratic in pixels.

As in the authors' code, a channel draws on those least like it: softmax(max - energy), which is
softmax(-energy). `inverted=False` gives the paper's softmax(energy), under which a channel of a
large map attends to little but itself.
"""

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import CONV, checked_dims, require_map
from fambench.attention.gates import hidden_width


class DualAttention(nn.Module):
    def __init__(
        self, channels: int, reduction: int = 8, inverted: bool = True, spatial_dims: int = 2
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        self.inverted = inverted
        conv = CONV[spatial_dims]
        hidden = hidden_width(channels, reduction, 1)
        self.query, self.key = (conv(channels, hidden, 1) for _ in range(2))
        self.value = conv(channels, channels, 1)
        self.position_scale = nn.Parameter(torch.zeros(1))
        self.channel_scale = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        query, key, value = (f(features).flatten(2) for f in (self.query, self.key, self.value))
        flat = features.flatten(2)
        by_position = value @ (query.mT @ key).softmax(2).mT
        energy = flat @ flat.mT
        by_channel = (-energy if self.inverted else energy).softmax(2) @ flat
        mixed = self.position_scale * by_position + self.channel_scale * by_channel
        return features + mixed.unflatten(2, features.shape[2:])
