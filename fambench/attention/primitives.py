"""The few full-size passes that gated blocks are made of.

A block written over these modules gets the `tuned` backend for nothing. So does any size-preserving
`nn.Conv2d` from one or two maps to one.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class MeanMaxPool(nn.Module):
    """Each channel's mean and maximum over the map, both N x C."""

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return features.mean((2, 3)), features.amax((2, 3))


class Gate(nn.Module):
    """Features times an N x C gate, then times an N x 1 x H x W gate if there is one."""

    def forward(
        self, features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None = None
    ) -> Tensor:
        refined = features * channel_gate[:, :, None, None]
        return refined if pixel_gate is None else refined * pixel_gate


class GateInTurn(nn.Module):
    """Like `Gate`, where the pixel gate depends on the channel-gated features.

    `pixel_gate_of` is handed their mean and maximum over channels, as N x 2 x H x W.
    """

    def forward(
        self, features: Tensor, channel_gate: Tensor, pixel_gate_of: Callable[[Tensor], Tensor]
    ) -> Tensor:
        refined = features * channel_gate[:, :, None, None]
        return refined * pixel_gate_of(mean_max_maps(refined))


def mean_max_maps(features: Tensor) -> Tensor:
    """Each pixel's mean and maximum over channels, as N x 2 x H x W."""
    return torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
