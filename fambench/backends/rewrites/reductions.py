"""Faster spellings of pooling to one pixel, and of `max` over a dimension.

Torch's `amax` is not always the faster: on a CPU it can lose to both in channels-last, and its
backward takes several passes. So `tuned` takes a kernel there, or leaves the call alone.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fambench.backends.devices import PASSES
from fambench.backends.rewrites.table import AVERAGE_POOLING, MAX_POOLING, UNUSED_INDICES, Use

Size = int | Sequence[int | None]
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _pooled_axes(use: Use, x: Tensor) -> tuple[int, ...] | None:
    """None for input that torch would refuse, or that the CPU's autocast would widen."""
    count = int(use.function.__name__[-2])  # as in max_pool2d
    if x.ndim not in (count + 1, count + 2) or not x.is_floating_point():
        return None
    if count == 3 and x.is_cpu and torch.is_autocast_enabled("cpu"):
        return None
    return tuple(range(-count, 0))


def _is(size: Size, sides: Sequence[int]) -> bool:
    if isinstance(size, tuple | list):
        return tuple(size) == tuple(sides)
    return all(side == size for side in sides)


def _needs_gradient(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def _has_cpu_kernel(x: Tensor) -> bool:
    return x.is_cpu and x.ndim == 4 and PASSES["cpu"].takes(x)


def _amax_pays(x: Tensor) -> bool:
    return not _needs_gradient(x) and (x.is_cuda or x.is_contiguous())


def _as_pooling_gives(pooled: Tensor, x: Tensor) -> Tensor:
    """A tensor of its own, which may be overwritten, with strides that steer later layers alike."""
    is_channels_last = x.ndim in CHANNELS_LAST and x.stride(1) == 1 and not x.is_contiguous()
    layout = CHANNELS_LAST[x.ndim] if is_channels_last else torch.contiguous_format
    return pooled.clone(memory_format=layout)


def _maximum_of_map(use: Use, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    if not use.as_advised and not x.is_cuda:
        if len(axes) == 2 and _has_cpu_kernel(x) and (x.is_contiguous() or not _needs_gradient(x)):
            return _as_pooling_gives(PASSES["cpu"].pool_pixels(x)[:, 1, :, None, None], x)
        if not _amax_pays(x):
            return None
    return _as_pooling_gives(x.amax(axes, keepdim=True), x)


@MAX_POOLING.of(F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)
def adaptive_max_pool(
    use: Use, x: Tensor, output_size: Size, return_indices: bool = False
) -> Tensor | None:
    axes = _pooled_axes(use, x)
    if axes is None or return_indices or not _is(output_size, [1] * len(axes)):
        return None
    return _maximum_of_map(use, x, axes)


@MAX_POOLING.of(F.max_pool1d, F.max_pool2d, F.max_pool3d)
def max_pool(use: Use, x: Tensor, kernel_size: Size, **options: Any) -> Tensor | None:
    """Torch hands on every other argument by name."""
    axes = _pooled_axes(use, x)
    if axes is None or not _is(kernel_size, x.shape[axes[0] :]) or options["return_indices"]:
        return None
    if not _is(options["padding"], [0] * len(axes)) or not _is(
        options["dilation"], [1] * len(axes)
    ):
        return None
    return _maximum_of_map(use, x, axes)


@AVERAGE_POOLING.of(F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d)
def adaptive_average_pool(use: Use, x: Tensor, output_size: Size) -> Tensor | None:
    """Torch itself turns this into a mean, so `tuned` has nothing to gain."""
    axes = _pooled_axes(use, x) if use.as_advised else None
    if axes is None or not _is(output_size, [1] * len(axes)):
        return None
    return _as_pooling_gives(x.mean(axes, keepdim=True), x)


@AVERAGE_POOLING.of(F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)
def average_pool(
    use: Use,
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor | None:
    axes = _pooled_axes(use, x)
    if axes is None or not _is(kernel_size, x.shape[axes[0] :]):
        return None
    if divisor_override is not None or not _is(padding, [0] * len(axes)):
        return None
    return _as_pooling_gives(x.mean(axes, keepdim=True), x)


@UNUSED_INDICES.of(torch.max, Tensor.max)
def max_over_dimension(
    use: Use, x: Tensor, dim: object = None, keepdim: bool = False, **others: object
) -> object:
    if type(dim) is not int or others or not use.fate.only_first_is_used:
        return None
    if not use.as_advised and _has_cpu_kernel(x) and dim in (1, -3):
        values = _maximum_of_channels(x, keepdim)
    elif use.as_advised or _amax_pays(x):
        values = x.amax(dim, keepdim)
    else:
        return None
    return torch.return_types.max((values, NotImplemented))


def _maximum_of_channels(x: Tensor, keepdim: bool) -> Tensor:
    """The backward of `max` reads neither its input nor its result, so the caller may overwrite
    both. The kernel's reads both, and therefore gets copies of its own.
    """
    kept = x.clone() if _needs_gradient(x) else x
    maps = PASSES["cpu"].pool_channels(kept, x.new_ones(x.shape[:2]))
    values = maps[:, 1:] if keepdim else maps[:, 1]
    return values.clone(memory_format=torch.contiguous_format)
