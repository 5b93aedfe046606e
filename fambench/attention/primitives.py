"""The few full-size passes that gated blocks are made of.

A block written over these modules gets the `tuned` backend for nothing. So does any size-preserving
`nn.Conv2d` from one or two maps to one. Each takes N x C x H x W and N x C x D x H x W.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import per_channel, spatial_axes


class MeanMaxPool(nn.Module):
    """Each channel's mean and maximum over the map, both N x C."""

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        axes = spatial_axes(features)
        return features.mean(axes), features.amax(axes)


class Gate(nn.Module):
    """Features times an N x C gate, then times a one-channel map if there is one."""

    def forward(
        self, features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None = None
    ) -> Tensor:
        refined = features * per_channel(channel_gate, features)
        return refined if pixel_gate is None else refined * pixel_gate


class GateInTurn(nn.Module):
    """Like `Gate`, where the pixel gate depends on the channel-gated features.

    `pixel_gate_of` is handed their mean and maximum over channels, as a map of two channels.
    """

    def forward(
        self, features: Tensor, channel_gate: Tensor, pixel_gate_of: Callable[[Tensor], Tensor]
    ) -> Tensor:
        refined = features * per_channel(channel_gate, features)
        return refined * pixel_gate_of(mean_max_maps(refined))


def mean_max_maps(features: Tensor) -> Tensor:
    """Each pixel's mean and maximum over channels, as a map of two channels."""
    return torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
