"""Efficient channel attention (Wang et al., "ECA-Net", 2020).

The kernel follows the paper's rule, but is never under 3, which few channels would give.
"""

from math import log2

from torch import Tensor, nn

from fambench.attention.dimensions import checked_dims, spatial_axes
from fambench.attention.primitives import Gate


class ECA(nn.Module):
    def __init__(self, channels: int, gamma: int = 2, beta: int = 1, spatial_dims: int = 2) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        kernel = max(3, int((log2(channels) + beta) / gamma) | 1)
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        self.gate = Gate()

    def forward(self, features: Tensor) -> Tensor:
        logits = self.conv(features.mean(spatial_axes(features))[:, None])[:, 0]
        return self.gate(features, logits.sigmoid())
