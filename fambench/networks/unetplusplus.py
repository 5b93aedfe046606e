"""UNet++ (Zhou et al., 2018): 4x4 upsamplers, no BatchNorm in the decoder, four averaged heads.

Fifteen sites, one in each node.
"""

import torch
from torch import Tensor, nn

from fambench.networks.backbone import Backbone
from fambench.networks.unet import STEPS_IN_2D, UNetEncoder, UpNode

NODES = [(level, column) for column in range(1, 5) for level in range(5 - column)]


class UNetPlusPlus(Backbone):
    decoder_parts = ("nodes",)

    def __init__(self, width: float, in_channels: int = 1, outputs: int = 1) -> None:
        super().__init__()
        self.input_channels = in_channels
        self.encoder = UNetEncoder(width, in_channels, STEPS_IN_2D)
        widths = self.encoder.widths
        self.nodes = nn.ModuleList(
            UpNode(
                nn.ConvTranspose2d(widths[level + 1], widths[level], 4, 2, padding=1),
                widths[level],
                skips=column,
                norm=False,
                dims=2,
            )
            for level, column in NODES
        )
        self.heads = nn.ModuleList(nn.Conv2d(widths[0], outputs, 1) for _ in range(4))

    def forward(self, image: Tensor) -> Tensor:
        rows = [[features] for features in self.encoder(image)]
        for (level, column), node in zip(NODES, self.nodes, strict=True):
            rows[level].append(node(rows[level + 1][column - 1], *rows[level]))
        logits = [head(features) for head, features in zip(self.heads, rows[0][1:], strict=True)]
        return torch.stack(logits).mean(0)
