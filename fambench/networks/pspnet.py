"""PSPNet (Zhao et al., 2017) on a dilated ResNet-34, with a three-step decoder and one head.

The layout of its five sites is inferred from the FAM paper's counts.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import resize_like
from fambench.networks.backbone import Backbone
from fambench.networks.layers import colour_for_grey, narrow
from fambench.networks.resnet import Residual, conv_norm, stem
from fambench.networks.sites import Site

# Blocks, the first block's stride, and the dilation of the others.
STAGES = [(3, 1, 1), (4, 2, 1), (6, 1, 2), (3, 1, 4)]
POOLED_SIDES = (1, 2, 3, 6)


def basic_block(inputs: int, outputs: int, stride: int, dilation: int, project: bool) -> Residual:
    branch = [
        *conv_norm(inputs, outputs, 3, stride, dilation),
        *conv_norm(outputs, outputs, 3, 1, dilation, relu=False),
    ]
    return Residual(branch, conv_norm(inputs, outputs, 1, stride, relu=False) if project else [])


def up_step(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.BatchNorm2d(outputs),
        nn.PReLU(),
        Site(outputs),
        nn.Dropout2d(0.15),
    )


class PSPNet(Backbone):
    decoder_parts = ("pyramid", "fuse", "decoder")
    size_multiple = 32

    def __init__(self, width: float, in_channels: int = 1, outputs: int = 1) -> None:
        super().__init__()
        self.input_channels = colour_for_grey(in_channels)
        widths = narrow(width, 64, 64, 128, 256, 512)
        self.encoder = nn.Sequential(stem(self.input_channels, widths[0]))
        for index, (blocks, stride, dilation) in enumerate(STAGES):
            inputs, channels = widths[index : index + 2]
            first = basic_block(inputs, channels, stride, 1, project=index > 0)
            rest = [basic_block(channels, channels, 1, dilation, False) for _ in range(blocks - 1)]
            self.encoder.append(nn.Sequential(first, *rest))
        deepest = widths[-1]
        self.encoder.append(Site(deepest))
        self.pyramid = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(side), nn.Conv2d(deepest, deepest, 1, bias=False))
            for side in POOLED_SIDES
        )
        decoder = narrow(width, 1024, 256, 64, 64)
        self.fuse = nn.Sequential(
            nn.Conv2d(5 * deepest, decoder[0], 1), nn.ReLU(), Site(decoder[0]), nn.Dropout2d(0.3)
        )
        self.decoder = nn.Sequential(*(up_step(*step) for step in pairwise(decoder)))
        self.head = nn.Conv2d(decoder[-1], outputs, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.encoder(image)
        pooled = [resize_like(level(features), features) for level in self.pyramid]
        return self.head(self.decoder(self.fuse(torch.cat([*pooled, features], 1))))
