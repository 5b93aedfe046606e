"""Launching each kernel. Kernels check no bounds: the forms see to it that shapes agree."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from fambench.backends.cuda import conv_kernels, gate_kernels, pool_kernels
from fambench.backends.cuda.tiles import PROGRAMS, TILE_ELEMENTS, pieces, power_of_two, tiling_of

Activation = Literal["sigmoid", "1 + sigmoid"] | None
SUMMING_WARPS = 8


class Convolution(NamedTuple):
    maps: Tensor | None = None
    taps: Tensor | None = None
    bias: Tensor | None = None
    out: Tensor | None = None


class Paths(NamedTuple):
    """How a gradient comes back to the features, as `gate_kernels` describes it."""

    d_out: Tensor | None = None
    channel_gate: Tensor | None = None
    pixel_gate: Tensor | None = None
    maps: Tensor | None = None
    d_maps: Tensor | None = None
    map_ties: Tensor | None = None


def floats(beside: Tensor, *shape: int) -> Tensor:
    return beside.new_empty(shape, dtype=torch.float32)


def _convolution_jobs(maps: Tensor) -> int:
    samples, _, height, width = maps.shape
    return samples * pieces(height * width, conv_kernels.STRIP_PIXELS.value)


def pool_pixels(
    x: Tensor,
    pooled: Tensor,
    weight: Tensor | None = None,
    hidden: Tensor | None = None,
    with_maximum: bool = True,
    riders: tuple[Convolution, Convolution] = (Convolution(), Convolution()),
) -> None:
    """Fills `pooled`, and `hidden` if there is a weight. `riders` are FAM's convolutions."""
    tiling, (first, second), size = tiling_of(x), riders, x.shape[2:]
    samples, channels, splits = tiling.samples, tiling.channels, tiling.splits
    riding_jobs = 0 if first.maps is None else _convolution_jobs(first.maps)
    parts, jobs = floats(x, samples, splits, 2, channels), samples * tiling.groups * splits
    pool_kernels.pool_pixels[(jobs + riding_jobs,)](
        x, parts, jobs, splits, *first, *size, *tiling.layout, num_warps=SUMMING_WARPS
    )

    units, tile_splits = 1 if weight is None else len(weight), power_of_two(splits)
    tile = tile_splits, min(TILE_ELEMENTS // tile_splits, power_of_two(channels))
    merging = parts, pooled, weight, hidden, samples * units, splits, units, channels
    pool_kernels.squeeze[(samples * units + riding_jobs,)](
        *merging, *second, *size, with_maximum, *tile, num_warps=SUMMING_WARPS
    )


def pool_channels(x: Tensor, channel_gate: Tensor, maps: Tensor, ties: Tensor) -> None:
    tiling = tiling_of(x)
    grid = tiling.strips, tiling.samples
    pool_kernels.pool_channels[grid](x, channel_gate, maps, ties, *tiling.layout)


def excite(x: Tensor, hidden: Tensor, weight: Tensor, channel_gate: Tensor) -> None:
    tiling, (channels, units) = tiling_of(x), weight.shape
    gate_kernels.excite[tiling.groups, tiling.samples](
        hidden, weight, channel_gate, channels, units, tiling.tile_channels, power_of_two(units)
    )


def apply_gates(
    x: Tensor,
    out: Tensor,
    channel_gate: Tensor,
    pixel_gate: Tensor | None,
    hidden: Tensor | None = None,
    weight: Tensor | None = None,
    residual: int = 0,
) -> None:
    """Given `hidden` and the MLP's second weight, it fills `channel_gate` as well."""
    tiling, units = tiling_of(x), 1 if weight is None else weight.shape[1]
    excitation = hidden, weight, units, power_of_two(units), residual
    gate_kernels.apply_gates[tiling.strips, tiling.groups, tiling.samples](
        x, out, channel_gate, pixel_gate, *excitation, *tiling.layout
    )


def gate_gradients(
    x: Tensor,
    paths: Paths,
    channel_parts: Tensor | None = None,
    pixel_parts: Tensor | None = None,
    pooled: Tensor | None = None,
    pixel_gate_is: Activation = None,
) -> None:
    """Fills the parts that it is given, which `summed` then adds up."""
    tiling, results = tiling_of(x), (channel_parts, pixel_parts, pixel_gate_is)
    gate_kernels.gate_gradients[tiling.splits, tiling.groups, tiling.samples](
        x, *paths, pooled, *results, *tiling.layout, num_warps=SUMMING_WARPS
    )


def new_channel_parts(x: Tensor) -> Tensor:
    return floats(x, len(x), tiling_of(x).splits, 2, x.shape[1])


def new_pixel_parts(x: Tensor) -> Tensor:
    return floats(x, len(x), tiling_of(x).groups, 1, *x.shape[2:])


def summed(parts: Tensor) -> Tensor:
    return parts[:, 0] if parts.shape[1] == 1 else parts.sum(1)


def feature_gradients(
    x: Tensor,
    paths: Paths,
    pooled: Tensor | None = None,
    d_pooled: Tensor | None = None,
    channel_totals: Tensor | None = None,
) -> Tensor:
    """With `d_pooled` but no `pooled`, only the mean has a gradient."""
    tiling, d_x = tiling_of(x), torch.empty_like(x)
    gate_kernels.feature_gradients[tiling.strips, tiling.groups, tiling.samples](
        x, *paths, pooled, d_pooled, channel_totals, d_x, *tiling.layout
    )
    return d_x


def convolve(
    maps: Tensor, taps: Tensor, bias: Tensor | None, out: Tensor, then: Activation = None
) -> None:
    _, count, height, width = maps.shape
    grid = (_convolution_jobs(maps),)
    conv_kernels.convolve[grid](maps, taps, bias, out, height, width, count, then)


def map_gradients(d_out: Tensor, taps: Tensor, rectified: Tensor | None = None) -> Tensor:
    (samples, _, height, width), count = d_out.shape, taps.shape[1]
    d_maps, grid = floats(d_out, samples, count, height, width), (_convolution_jobs(d_out), count)
    conv_kernels.map_gradients[grid](d_out, taps, rectified, d_maps, height, width)
    return d_maps


def tap_gradients(maps: Tensor, d_out: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of a convolution's taps and of its bias."""
    (samples, count, height, width), taps = maps.shape, conv_kernels.TAPS.value
    strips = pieces(height * width, conv_kernels.GRADIENT_PIXELS.value)
    splits = max(1, min(strips, PROGRAMS // samples))
    parts = floats(maps, samples * splits, count, conv_kernels.SLOTS.value)
    conv_kernels.tap_gradients[splits, count, samples](maps, d_out, parts, height, width)
    totals = parts.sum(0)
    return totals[:, :taps].reshape(1, count, 7, 7), totals[0, taps : taps + 1]
