"""Squeeze-and-excitation (Hu et al., 2018), with the bias-free MLP that the FAM paper counts."""

from torch import Tensor, nn

from fambench.attention.dimensions import checked_dims, spatial_axes
from fambench.attention.gates import ChannelMLP
from fambench.attention.primitives import Gate


class SE(nn.Module):
    """Gates each channel by an MLP of all the channels' means.

    Args:
        channels: the number of channels of the features.
        reduction: the hidden width is `channels // reduction`.
        min_hidden: the least hidden width.
        spatial_dims: 2 for N x C x H x W features, or 3 for N x C x D x H x W.

    Calling it returns the gated features, in the shape that they came in.

    Example:
        >>> SE(32)(torch.rand(2, 32, 8, 8)).shape
        torch.Size([2, 32, 8, 8])
    """

    def __init__(
        self, channels: int, reduction: int = 16, min_hidden: int = 1, spatial_dims: int = 2
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        self.mlp = ChannelMLP(channels, reduction, min_hidden)
        self.gate = Gate()

    def forward(self, features: Tensor) -> Tensor:
        return self.gate(features, self.mlp(features.mean(spatial_axes(features))).sigmoid())
