"""The 7x7 convolution to one channel, for which torch's own operators have no faster spelling."""

import torch
from torch import Tensor, nn

from fambench.backends.devices import PASSES
from fambench.backends.rewrites.table import MAP_CONVOLUTION, Use

ONE = (1, (1, 1), [1, 1])
SIZE_PRESERVING = (3, (3, 3), [3, 3], "same")


@MAP_CONVOLUTION.of(torch.conv2d)
def conv2d(
    _: Use,
    maps: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: object = 1,
    padding: object = 0,
    dilation: object = 1,
    groups: int = 1,
) -> Tensor | None:
    if maps.ndim != 4 or maps.shape[1] > 2 or weight.shape != (1, maps.shape[1], 7, 7):
        return None
    if stride not in ONE or dilation not in ONE or padding not in SIZE_PRESERVING or groups != 1:
        return None
    if type(weight) not in (Tensor, nn.Parameter) or (bias is not None and bias.shape != (1,)):
        return None
    passes = PASSES.get(maps.device.type)
    return passes.convolve(maps, weight, bias) if passes and passes.takes(maps) else None
