"""The channel gate that SE, CBAM and FAM share."""

from torch import Tensor, nn

from fambench.attention.primitives import MeanMaxPool
from fambench.errors import InputError


def hidden_width(channels: int, reduction: int, min_hidden: int) -> int:
    if reduction < 1 or min_hidden < 1:
        raise InputError(
            f"reduction and min_hidden must be 1 or more, not {reduction} and {min_hidden}."
        )
    return max(min_hidden, channels // reduction)


class ChannelMLP(nn.Sequential):
    """N x C descriptors to N x C gate logits, through a bottleneck."""

    def __init__(self, channels: int, reduction: int, min_hidden: int, bias: bool = False) -> None:
        hidden = hidden_width(channels, reduction, min_hidden)
        super().__init__(
            nn.Linear(channels, hidden, bias=bias),
            nn.ReLU(),
            nn.Linear(hidden, channels, bias=bias),
        )


class MeanMaxGate(nn.Module):
    """sigmoid(MLP(mean) + MLP(max)) with one shared MLP: Eq. 3 of the FAM paper."""

    def __init__(self, channels: int, reduction: int, min_hidden: int) -> None:
        super().__init__()
        self.pool = MeanMaxPool()
        self.mlp = ChannelMLP(channels, reduction, min_hidden)

    def forward(self, features: Tensor) -> Tensor:
        mean, maximum = self.pool(features)
        return (self.mlp(mean) + self.mlp(maximum)).sigmoid()
