# mypy: allow-untyped-defs, allow-incomplete-defs
"""Cutting features into tiles of channels x pixels, and reading and writing those tiles.

Tiles follow from the shape alone. Nothing is autotuned and nothing uses atomics, so a call can be
captured in a graph and its result repeats exactly.

In kernels, `n` is a sample, and `c` and `p` are vectors of channels and pixels. Arithmetic is in
float32. Triton reads annotations as types, so only compile-time constants have one.
"""

from functools import lru_cache
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

TILE_ELEMENTS, MAX_SPLITS = 4096, 256
PROGRAMS = 1056  # eight for each of an H100's 132 multiprocessors

# Offsets inside a sample are 32-bit, and a loop may step past the sample's end before it stops.
MAX_SAMPLE_ELEMENTS = 2**31 - 2 * MAX_SPLITS * TILE_ELEMENTS
MAX_GRID_SIDE = 65_535  # CUDA's limit on a grid's second and third axes


class Tiling(NamedTuple):
    samples: int
    channels: int
    pixels: int
    channels_last: bool
    tile_channels: int
    tile_pixels: int
    groups: int  # tiles along the channels
    strips: int  # tiles along the pixels
    splits: int  # programs that share a sum over pixels

    @property
    def layout(self) -> tuple[int, int, bool, int, int]:
        """The last arguments of every kernel that reads features."""
        return self.channels, self.pixels, self.channels_last, self.tile_channels, self.tile_pixels


def tiling_of(features: Tensor) -> Tiling:
    """`features` are contiguous or channels-last."""
    samples, channels, height, width = features.shape
    return _tiling(samples, channels, height * width, not features.is_contiguous())


@lru_cache(maxsize=1024)
def _tiling(samples: int, channels: int, pixels: int, channels_last: bool) -> Tiling:
    tile_channels = min(64 if channels_last else 16, power_of_two(channels))
    tile_pixels = max(16, min(TILE_ELEMENTS // tile_channels, power_of_two(pixels)))
    groups, strips = pieces(channels, tile_channels), pieces(pixels, tile_pixels)
    splits = max(1, min(strips, MAX_SPLITS, PROGRAMS // (samples * groups)))
    tile = tile_channels, tile_pixels
    return Tiling(samples, channels, pixels, channels_last, *tile, groups, strips, splits)


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def pieces(length: int, piece_length: int) -> int:
    return -(-length // piece_length)


@triton.jit
def span(piece, LENGTH: tl.constexpr):
    return tl.arange(0, LENGTH) + piece * LENGTH


@triton.jit
def inside(c, p, channels, pixels):
    return (c[:, None] < channels) & (p[None, :] < pixels)


@triton.jit
def _addresses(features, n, c, p, channels, pixels, CHANNELS_LAST: tl.constexpr):
    sample = features + n.to(tl.int64) * channels * pixels
    if CHANNELS_LAST:
        offsets = p[None, :] * channels + c[:, None]
    else:
        offsets = c[:, None] * pixels + p[None, :]
    return sample + offsets


@triton.jit
def load_tile(features, n, c, p, channels, pixels, CHANNELS_LAST: tl.constexpr):
    """Zero beyond the edges, and everywhere if `features` is None."""
    if features is None:
        tile = tl.zeros([c.shape[0], p.shape[0]], tl.float32)
    else:
        addresses = _addresses(features, n, c, p, channels, pixels, CHANNELS_LAST)
        tile = tl.load(addresses, inside(c, p, channels, pixels), 0.0).to(tl.float32)
    return tile


@triton.jit
def store_tile(features, tile, n, c, p, channels, pixels, CHANNELS_LAST: tl.constexpr):
    addresses = _addresses(features, n, c, p, channels, pixels, CHANNELS_LAST)
    tl.store(addresses, tile, inside(c, p, channels, pixels))


@triton.jit
def load_row(table, row, columns, length):
    """Some columns of a contiguous table's row; zero beyond its end."""
    start = table + row.to(tl.int64) * length
    return tl.load(start + columns, columns < length, 0.0).to(tl.float32)


@triton.jit
def load_gate(gates, n, columns, length):
    """A gate that is None stands for ones."""
    if gates is None:
        gate = tl.full(columns.shape, 1.0, tl.float32)
    else:
        gate = load_row(gates, n, columns, length)
    return gate


@triton.jit
def store_row(table, values, row, columns, length):
    tl.store(table + row.to(tl.int64) * length + columns, values, columns < length)


@triton.jit
def relu(values):
    return tl.where(values < 0, 0.0, values)  # unlike tl.maximum, this keeps a NaN
