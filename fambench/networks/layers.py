"""Pieces that several networks are built from."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from fambench.networks.sites import Site

MIN_CHANNELS = 4


def narrow(width: float, *channels: int) -> list[int]:
    return [max(MIN_CHANNELS, round(count * width)) for count in channels]


def conv_stack(channels: Sequence[int], norm: bool = True) -> nn.Sequential:
    """Rounds of 3x3 convolution, BatchNorm and ReLU, with a site between every two rounds."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        if layers:
            layers.append(Site(inputs))
        layers.append(nn.Conv2d(inputs, outputs, 3, padding=1))
        if norm:
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


def vgg_stages(inputs: int, width: float) -> list[list[int]]:
    """The channels along each of VGG-16's five stages, its input's first."""
    widths = narrow(width, 64, 128, 256, 512, 512)
    steps = zip(pairwise([inputs, *widths]), (2, 2, 3, 3, 3), strict=True)
    return [[before, *[after] * rounds] for (before, after), rounds in steps]


def pad_like(upsampled: Tensor, skip: Tensor) -> Tensor:
    """Restore the row or column that pooling dropped from an odd side."""
    bottom, right = (int(skip.shape[axis] - upsampled.shape[axis]) for axis in (2, 3))
    return F.pad(upsampled, (0, right, 0, bottom)) if bottom or right else upsampled


def resize_like(maps: Tensor, target: Tensor, align_corners: bool) -> Tensor:
    return F.interpolate(maps, target.shape[2:], mode="bilinear", align_corners=align_corners)
