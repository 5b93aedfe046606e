"""Coordinate attention (Hou et al., 2021): one gate for each row, and one for each column.

The paper names only "a non-linearity" and no least width. BatchNorm, hard swish and a hidden width
of at least 8 follow the authors' code.
"""

import torch
from torch import Tensor, nn

from fambench.attention.gates import hidden_width


class CoordinateAttention(nn.Module):
    def __init__(self, channels: int, reduction: int = 32, min_hidden: int = 8) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction, min_hidden)
        self.shared = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.rows = nn.Conv2d(hidden, channels, 1)
        self.columns = nn.Conv2d(hidden, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        profiles = torch.cat([features.mean(3), features.mean(2)], 2)[..., None]
        rows, columns = self.shared(profiles).split(list(features.shape[2:]), 2)
        return features * self.rows(rows).sigmoid() * self.columns(columns).sigmoid().mT
