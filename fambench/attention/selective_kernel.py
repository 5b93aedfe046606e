"""The selective kernel unit (Li et al., 2019): a softmax picks between two receptive fields.

In the paper it replaces a convolution; here it is added at a site, so it brings two of its own.
The BatchNorm on the pooled descriptor is left out, since it cannot train at batch 1. Where 32
groups do not divide the channels, their greatest common divisor is used.
"""

from math import gcd

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import (
    BATCH_NORM,
    CONV,
    checked_dims,
    per_channel,
    require_map,
    spatial_axes,
)
from fambench.attention.gates import hidden_width


class SelectiveKernel(nn.Module):
    def __init__(
        self,
        channels: int,
        reduction: int = 16,
        min_hidden: int = 32,
        groups: int = 32,
        spatial_dims: int = 2,
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        conv = CONV[spatial_dims]
        hidden, groups = hidden_width(channels, reduction, min_hidden), gcd(groups, channels)
        self.branches = nn.ModuleList(
            nn.Sequential(
                conv(channels, channels, 3, 1, dilation, dilation, groups, bias=False),
                BATCH_NORM[spatial_dims](channels),
                nn.ReLU(),
            )
            for dilation in (1, 2)
        )
        self.select = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, 2 * channels, bias=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        near, far = (branch(features) for branch in self.branches)
        logits = self.select((near + far).mean(spatial_axes(features)))
        weights = per_channel(torch.stack(logits.chunk(2, 1)).softmax(0), features)
        return near * weights[0] + far * weights[1]
