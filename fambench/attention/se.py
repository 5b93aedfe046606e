"""Squeeze-and-excitation (Hu et al., 2018), with the bias-free MLP that the FAM paper counts."""

from torch import Tensor, nn

from fambench.attention.gates import ChannelMLP
from fambench.attention.primitives import Gate


class SE(nn.Module):
    def __init__(self, channels: int, reduction: int = 16, min_hidden: int = 1) -> None:
        super().__init__()
        self.mlp = ChannelMLP(channels, reduction, min_hidden)
        self.gate = Gate()

    def forward(self, features: Tensor) -> Tensor:
        return self.gate(features, self.mlp(features.mean((2, 3))).sigmoid())
