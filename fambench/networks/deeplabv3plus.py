"""DeepLabV3+ (Chen et al., 2018) on ResNet-101 at output stride 16.

The layout of its seventy sites is inferred from the FAM paper's counts. The pyramid's global branch
has no BatchNorm, which could not train on the one value per channel that batch 1 gives it.
"""

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import resize_like
from fambench.networks.backbone import Backbone
from fambench.networks.layers import colour_for_grey, narrow
from fambench.networks.resnet import Residual, conv_norm, stem
from fambench.networks.sites import Site

# Bottleneck width, the first block's stride, and each block's dilation.
STAGES = [(64, 1, [1] * 3), (128, 2, [1] * 4), (256, 2, [1] * 23), (512, 1, [2, 4, 8])]


def bottleneck_stage(inputs: int, inner: int, stride: int, dilations: list[int]) -> nn.Sequential:
    stage, outputs = nn.Sequential(), 4 * inner
    for dilation in dilations:
        branch = [
            *conv_norm(inputs, inner, 1),
            Site(inner),
            *conv_norm(inner, inner, 3, stride, dilation),
            Site(inner),
            *conv_norm(inner, outputs, 1, relu=False),
        ]
        projection = [] if len(stage) else conv_norm(inputs, outputs, 1, stride, relu=False)
        stage.append(Residual(branch, projection))
        inputs, stride = outputs, 1
    return stage


class AtrousPyramid(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(*conv_norm(inputs, outputs, kernel, dilation=dilation))
            for kernel, dilation in [(1, 1), (3, 6), (3, 12), (3, 18)]
        )
        self.context = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(inputs, outputs, 1, bias=False), nn.ReLU()
        )
        self.project = nn.Sequential(
            *conv_norm(5 * outputs, outputs, 1), Site(outputs), nn.Dropout(0.5)
        )

    def forward(self, features: Tensor) -> Tensor:
        maps = [branch(features) for branch in self.branches]
        return self.project(torch.cat([*maps, self.context(features).expand_as(maps[0])], 1))


class DeepLabV3Plus(Backbone):
    decoder_parts = ("detail", "skip", "refine")

    def __init__(self, width: float, in_channels: int = 1, outputs: int = 1) -> None:
        super().__init__()
        self.input_channels = colour_for_grey(in_channels)
        channels, detail, decoder = narrow(width, 64, 48, 256)
        self.stem = stem(self.input_channels, channels)
        self.stages = nn.ModuleList()
        stage_outputs = []
        for inner, stride, dilations in STAGES:
            (inner,) = narrow(width, inner)
            self.stages.append(bottleneck_stage(channels, inner, stride, dilations))
            channels = 4 * inner
            stage_outputs.append(channels)
        self.pyramid = AtrousPyramid(channels, decoder)
        self.detail = nn.Sequential(*conv_norm(stage_outputs[0], detail, 1), Site(detail))
        self.skip = Site(detail, gating_channels=decoder)
        self.refine = nn.Sequential(
            *conv_norm(decoder + detail, decoder, 3),
            Site(decoder),
            nn.Dropout(0.5),
            *conv_norm(decoder, decoder, 3),
            Site(decoder),
            nn.Dropout(0.1),
        )
        self.head = nn.Conv2d(decoder, outputs, 1)

    def forward(self, image: Tensor) -> Tensor:
        first, *deeper = self.stages
        features = fine = first(self.stem(image))
        for stage in deeper:
            features = stage(features)
        context = resize_like(self.pyramid(features), fine, align_corners=True)
        detail = self.skip(self.detail(fine), context)
        logits = self.head(self.refine(torch.cat([context, detail], 1)))
        return resize_like(logits, image, align_corners=True)
