"""Convolutional block attention (Woo et al., 2018).

As in the FAM paper, the MLP has no bias, and the 7x7 convolution has a bias and no BatchNorm.
"""

from torch import Tensor, nn

from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import GateInTurn


class CBAM(nn.Module):
    def __init__(self, channels: int, reduction: int = 16, min_hidden: int = 1) -> None:
        super().__init__()
        self.channel = MeanMaxGate(channels, reduction, min_hidden)
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3), nn.Sigmoid())
        self.gate = GateInTurn()

    def forward(self, features: Tensor) -> Tensor:
        return self.gate(features, self.channel(features), self.spatial)
