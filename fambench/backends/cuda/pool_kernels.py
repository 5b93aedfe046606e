# mypy: allow-untyped-defs, allow-incomplete-defs
"""Means and maxima, over pixels and over channels.

Pooling over pixels takes two launches. FAM's two convolutions need nothing from them, so each rides
along in one: the programs from `jobs` on convolve `maps`, unless that is None.
"""

import triton
import triton.language as tl

from fambench.backends.cuda.conv_kernels import convolve_strip
from fambench.backends.cuda.tiles import (
    inside,
    load_row,
    load_tile,
    relu,
    span,
    store_row,
)

LOWEST = tl.constexpr(-float("inf"))


@triton.jit
def _higher(first, second):
    return tl.maximum(first, second, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _peak(values, AXIS: tl.constexpr):
    """NaN wins, as in torch. tl.max passes over it."""
    return tl.max(values, AXIS) + tl.sum(tl.where(values != values, values, 0.0), AXIS)


@triton.jit
def pool_pixels(
    x, parts, jobs, splits,
    maps, taps, bias, convolved, height, width,
    channels, pixels, CHANNELS_LAST: tl.constexpr,
    TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr,
):  # fmt: skip
    """`parts` is N x splits x 2 x C: each split's sums, then its maxima."""
    job = tl.program_id(0)
    if job < jobs:
        groups = tl.cdiv(channels, TILE_CHANNELS)
        n, split = job // (splits * groups), job % splits
        c = span(job // splits % groups, TILE_CHANNELS)
        total = tl.zeros([TILE_CHANNELS, TILE_PIXELS], tl.float32)
        peak = tl.full([TILE_CHANNELS, TILE_PIXELS], LOWEST, tl.float32)
        for strip in range(split, tl.cdiv(pixels, TILE_PIXELS), splits):
            p = span(strip, TILE_PIXELS)
            tile = load_tile(x, n, c, p, channels, pixels, CHANNELS_LAST)
            total += tile
            peak = tl.where(inside(c, p, channels, pixels), _higher(peak, tile), peak)
        part = n * splits + split
        store_row(parts, tl.sum(total, 1), 2 * part, c, channels)
        store_row(parts, _peak(peak, 1), 2 * part + 1, c, channels)
    elif maps is not None:
        convolve_strip(job - jobs, maps, taps, bias, convolved, height, width, 1, "relu")


@triton.jit
def squeeze(
    parts, pooled, weight, hidden, jobs, splits, units, channels,
    maps, taps, bias, convolved, height, width,
    WITH_MAXIMUM: tl.constexpr, TILE_SPLITS: tl.constexpr, TILE_CHANNELS: tl.constexpr,
):  # fmt: skip
    """Merges `parts` into `pooled`, N x 2 x C. Given the MLP's first weight, each program also
    finds one of its units for the mean and for the maximum: `hidden` is N x 2 x units.
    """
    job = tl.program_id(0)
    if job < jobs:
        n, unit, split = job // units, job % units, tl.arange(0, TILE_SPLITS)
        sample = parts + n.to(tl.int64) * splits * 2 * channels
        of_mean = tl.zeros([TILE_CHANNELS], tl.float32)
        of_peak = tl.zeros([TILE_CHANNELS], tl.float32)
        for group in range(tl.cdiv(channels, TILE_CHANNELS)):
            c = span(group, TILE_CHANNELS)
            sums = sample + (split[:, None] * 2 * channels + c[None, :])
            exists = inside(split, c, splits, channels)
            mean = tl.sum(tl.load(sums, exists, 0.0), 0) / (height * width)
            peak = _peak(tl.load(sums + channels, exists, LOWEST), 0)
            if unit == 0:
                store_row(pooled, mean, 2 * n, c, channels)
                store_row(pooled, peak, 2 * n + 1, c, channels)
            if weight is not None:
                factors = load_row(weight, unit, c, channels)
                of_mean += factors * mean
                if WITH_MAXIMUM:
                    of_peak += factors * tl.where(c < channels, peak, 0.0)
        if weight is not None:
            tl.store(hidden + 2 * n * units + unit, relu(tl.sum(of_mean)))
            tl.store(hidden + (2 * n + 1) * units + unit, relu(tl.sum(of_peak)))
    elif maps is not None:
        convolve_strip(job - jobs, maps, taps, bias, convolved, height, width, 1, "1 + sigmoid")


@triton.jit
def pool_channels(
    x, channel_gate, maps, ties,
    channels, pixels, CHANNELS_LAST: tl.constexpr,
    TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr,
):  # fmt: skip
    """Each pixel's mean and maximum over the gated channels, and how many share that maximum."""
    p, n = span(tl.program_id(0), TILE_PIXELS), tl.program_id(1)
    total, count = tl.zeros([TILE_PIXELS], tl.float32), tl.zeros([TILE_PIXELS], tl.float32)
    peak = tl.full([TILE_PIXELS], LOWEST, tl.float32)
    for group in range(tl.cdiv(channels, TILE_CHANNELS)):
        c = span(group, TILE_CHANNELS)
        exists = inside(c, p, channels, pixels)
        tile = load_tile(x, n, c, p, channels, pixels, CHANNELS_LAST)
        tile *= load_row(channel_gate, n, c, channels)[:, None]
        total += tl.sum(tile, 0)
        new_peak = _higher(peak, _peak(tl.where(exists, tile, LOWEST), 0))
        tied = exists & (tile == new_peak[None, :])
        count = tl.where(new_peak == peak, count, 0.0) + tl.sum(tied.to(tl.float32), 0)
        peak = new_peak
    store_row(maps, total / channels, 2 * n, p, pixels)
    store_row(maps, peak, 2 * n + 1, p, pixels)
    store_row(ties, count, n, p, pixels)
