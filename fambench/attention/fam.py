"""Focal attention (Wu et al., "FAM: focal attention module for lesion segmentation ...").

Eq. 9 shows no ReLU between the two convolutions; Table 2 and the authors' code have one, so we do.
"""

from torch import Tensor, nn

from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import Gate
from fambench.attention.prior_input import fit_prior


class FAM(nn.Module):
    """F * Mc * (1 + Ms), as in Eq. 1. A prior of another size is resized by area."""

    def __init__(self, channels: int, reduction: int = 16, min_hidden: int = 1) -> None:
        super().__init__()
        self.channel = MeanMaxGate(channels, reduction, min_hidden)
        self.spatial = nn.Sequential(
            nn.Conv2d(1, 1, 7, padding=3), nn.ReLU(), nn.Conv2d(1, 1, 7, padding=3), nn.Sigmoid()
        )
        self.gate = Gate()

    def channel_gate(self, features: Tensor) -> Tensor:
        return self.channel(features)

    def forward(self, features: Tensor, prior: Tensor) -> Tensor:
        spatial_map = self.spatial(fit_prior(prior, features))
        return self.gate(features, self.channel_gate(features), 1 + spatial_map)


class ReleasedFAM(FAM):
    """F * (1 + Mc) * (1 + Ms): the authors' code has a channel residual that Eq. 1 lacks."""

    def channel_gate(self, features: Tensor) -> Tensor:
        return 1 + self.channel(features)
