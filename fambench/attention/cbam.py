"""Convolutional block attention (Woo et al., 2018).

As in the FAM paper, the MLP has no bias, and the 7x7 convolution has a bias and no BatchNorm.
In 3-D it is 7x7x7.
"""

from torch import Tensor, nn

from fambench.attention.dimensions import CONV, checked_dims, require_map
from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import GateInTurn


class CBAM(nn.Module):
    """Gates each channel, and then each pixel by its mean and maximum over the gated channels.

    Args:
        channels: the number of channels of the features.
        reduction: the hidden width is `channels // reduction`.
        min_hidden: the least hidden width.
        spatial_dims: 2 for N x C x H x W features, or 3 for N x C x D x H x W.

    Calling it returns the gated features, in the shape that they came in.

    Example:
        >>> CBAM(32, spatial_dims=3)(torch.rand(2, 32, 4, 8, 8)).shape
        torch.Size([2, 32, 4, 8, 8])
    """

    def __init__(
        self, channels: int, reduction: int = 16, min_hidden: int = 1, spatial_dims: int = 2
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        self.channel = MeanMaxGate(channels, reduction, min_hidden)
        self.spatial = nn.Sequential(CONV[spatial_dims](2, 1, 7, padding=3), nn.Sigmoid())
        self.gate = GateInTurn()

    def forward(self, features: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        return self.gate(features, self.channel(features), self.spatial)
