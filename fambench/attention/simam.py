"""SimAM (Yang et al., 2021): each value is gated by how far it stands from its channel's mean.

The variance divides by H * W - 1, as in the paper's listing, but by 1 on a 1x1 map.
"""

from torch import Tensor, nn


class SimAM(nn.Module):
    def __init__(self, regulariser: float = 1e-4) -> None:
        super().__init__()
        self.regulariser = regulariser

    def forward(self, features: Tensor) -> Tensor:
        squares = (features - features.mean((2, 3), keepdim=True)).square()
        others = max(1, int(features.shape[2] * features.shape[3]) - 1)
        variance = squares.sum((2, 3), keepdim=True) / others
        return features * (squares / (4 * (variance + self.regulariser)) + 0.5).sigmoid()
