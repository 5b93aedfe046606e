"""Pieces that several networks are built from."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from fambench.attention.dimensions import BATCH_NORM, CONV
from fambench.networks.sites import Site

MIN_CHANNELS = 4


def narrow(width: float, *channels: int) -> list[int]:
    return [max(MIN_CHANNELS, round(count * width)) for count in channels]


def conv_stack(channels: Sequence[int], norm: bool = True, spatial_dims: int = 2) -> nn.Sequential:
    """Rounds of 3-wide convolution, BatchNorm and ReLU, with a site between every two rounds."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        if layers:
            layers.append(Site(inputs))
        layers.append(CONV[spatial_dims](inputs, outputs, 3, padding=1))
        if norm:
            layers.append(BATCH_NORM[spatial_dims](outputs))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


def vgg_stages(inputs: int, width: float) -> list[list[int]]:
    """The channels along each of VGG-16's five stages, its input's first."""
    widths = narrow(width, 64, 128, 256, 512, 512)
    steps = zip(pairwise([inputs, *widths]), (2, 2, 3, 3, 3), strict=True)
    return [[before, *[after] * rounds] for (before, after), rounds in steps]


def colour_for_grey(in_channels: int) -> int:
    """The FAM paper's counts show that three networks repeat a grey image three times."""
    return 3 if in_channels == 1 else in_channels


def pad_to(maps: Tensor, size: Sequence[int]) -> Tensor:
    """With zeros, at the end of each side."""
    missing = [int(wanted - side) for wanted, side in zip(size, maps.shape[2:], strict=True)]
    if not any(missing):
        return maps
    return F.pad(maps, [amount for after in reversed(missing) for amount in (0, after)])
