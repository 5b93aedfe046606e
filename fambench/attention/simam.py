"""SimAM (Yang et al., 2021): each value is gated by how far it stands from its channel's mean.

The variance divides by the pixels less one, as in the paper's listing, but by 1 on a 1x1 map.
"""

from math import prod

from torch import Tensor, nn

from fambench.attention.dimensions import checked_dims, spatial_axes


class SimAM(nn.Module):
    def __init__(self, regulariser: float = 1e-4, spatial_dims: int = 2) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        self.regulariser = regulariser

    def forward(self, features: Tensor) -> Tensor:
        axes = spatial_axes(features)
        squares = (features - features.mean(axes, keepdim=True)).square()
        others = max(1, prod(map(int, features.shape[2:])) - 1)
        variance = squares.sum(axes, keepdim=True) / others
        return features * (squares / (4 * (variance + self.regulariser)) + 0.5).sigmoid()
