"""Triplet attention (Misra et al., 2021): the mean of three gates, one for each pair of axes.

The paper rotates the tensor where we transpose it, which only mirrors the learned kernel.
"""

from torch import Tensor, nn

from fambench.attention.primitives import mean_max_maps


class TripletAttention(nn.Module):
    def __init__(self, kernel: int = 7) -> None:
        super().__init__()
        self.gates = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(2, 1, kernel, padding=kernel // 2, bias=False),
                nn.BatchNorm2d(1),
                nn.Sigmoid(),
            )
            for _ in range(3)
        )

    def forward(self, features: Tensor) -> Tensor:
        first, second, third = (
            features * gate(mean_max_maps(features.transpose(1, axis))).transpose(1, axis)
            for axis, gate in enumerate(self.gates, 1)
        )
        return (first + second + third) / 3
