"""Focal attention (Wu et al., "FAM: focal attention module for lesion segmentation ...").

Eq. 9 shows no ReLU between the two convolutions; Table 2 and the authors' code have one, so we do.
The paper is 2-D. In 3-D the convolutions are 7x7x7.
"""

from torch import Tensor, nn

from fambench.attention.dimensions import CONV, checked_dims, require_map
from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import Gate
from fambench.attention.prior_input import fit_prior


class FAM(nn.Module):
    """F * Mc * (1 + Ms), as in Eq. 1: a channel gate Mc, and a map Ms made from a prior.

    Args:
        channels: the number of channels of the features.
        reduction: the hidden width is `channels // reduction`.
        min_hidden: the least hidden width.
        spatial_dims: 2 for N x C x H x W features, or 3 for N x C x D x H x W.

    Call it with the features and a one-channel prior, which is resized by area if it has another
    size. It returns the gated features, in the shape that they came in.

    Example:
        >>> FAM(32)(torch.rand(2, 32, 8, 8), torch.rand(2, 1, 64, 64)).shape
        torch.Size([2, 32, 8, 8])
    """

    def __init__(
        self, channels: int, reduction: int = 16, min_hidden: int = 1, spatial_dims: int = 2
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        conv = CONV[spatial_dims]
        self.channel = MeanMaxGate(channels, reduction, min_hidden)
        self.spatial = nn.Sequential(
            conv(1, 1, 7, padding=3), nn.ReLU(), conv(1, 1, 7, padding=3), nn.Sigmoid()
        )
        self.gate = Gate()

    def channel_gate(self, features: Tensor) -> Tensor:
        return self.channel(features)

    def forward(self, features: Tensor, prior: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        spatial_map = self.spatial(fit_prior(prior, features))
        return self.gate(features, self.channel_gate(features), 1 + spatial_map)


class ReleasedFAM(FAM):
    """F * (1 + Mc) * (1 + Ms): the authors' code has a channel residual that Eq. 1 lacks."""

    def channel_gate(self, features: Tensor) -> Tensor:
        return 1 + self.channel(features)
