"""Dual attention (Fu et al., "DANet", 2019): position and channel self-attention side by side.

The convolutions before and after each branch belong to DANet's head and are left out, and the
input is added once, not once for each branch. Memory is quadratic in pixels.
"""

import torch
from torch import Tensor, nn

from fambench.attention.gates import hidden_width


class DualAttention(nn.Module):
    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction, 1)
        self.query, self.key = (nn.Conv2d(channels, hidden, 1) for _ in range(2))
        self.value = nn.Conv2d(channels, channels, 1)
        self.position_scale = nn.Parameter(torch.zeros(1))
        self.channel_scale = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        query, key, value = (f(features).flatten(2) for f in (self.query, self.key, self.value))
        flat = features.flatten(2)
        by_position = value @ (query.mT @ key).softmax(2).mT
        by_channel = (flat @ flat.mT).softmax(2) @ flat
        mixed = self.position_scale * by_position + self.channel_scale * by_channel
        return features + mixed.unflatten(2, features.shape[2:])
