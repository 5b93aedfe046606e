# mypy: allow-untyped-defs, allow-incomplete-defs
"""Gating features, and the two passes that every backward is made of.

The features reach the loss in up to three ways. A way whose tensors are None is compiled out.

- `d_out`: through the output, which is x * channel_gate * pixel_gate.
- `d_maps`: through `maps`, the mean and maximum over the channels of x * channel_gate.
- `d_pooled`: through `pooled`, the mean and maximum over the pixels of x.

As in torch's amax, values that tie for a maximum share its gradient.
"""

import triton
import triton.language as tl

from fambench.backends.cuda.tiles import (
    inside,
    load_gate,
    load_row,
    load_tile,
    span,
    store_row,
    store_tile,
)


@triton.jit
def _tile_from_the_end(TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr):
    """The pass before this one left the last pixels in the L2 cache."""
    strip = tl.num_programs(0) - 1 - tl.program_id(0)
    return tl.program_id(2), span(tl.program_id(1), TILE_CHANNELS), span(strip, TILE_PIXELS)


@triton.jit
def _excited(hidden, weight, n, c, channels, units, TILE_UNITS: tl.constexpr):
    """The MLP's second layer is linear, so one product serves the mean and the maximum."""
    unit = tl.arange(0, TILE_UNITS)
    both = load_row(hidden, 2 * n, unit, units) + load_row(hidden, 2 * n + 1, unit, units)
    addresses = weight + c[:, None] * units + unit[None, :]
    factors = tl.load(addresses, inside(c, unit, channels, units), 0.0).to(tl.float32)
    return tl.sigmoid(tl.sum(factors * both[None, :], 1))


@triton.jit
def excite(
    hidden, weight, channel_gate, channels, units,
    TILE_CHANNELS: tl.constexpr, TILE_UNITS: tl.constexpr,
):  # fmt: skip
    c, n = span(tl.program_id(0), TILE_CHANNELS), tl.program_id(1)
    gate = _excited(hidden, weight, n, c, channels, units, TILE_UNITS)
    store_row(channel_gate, gate, n, c, channels)


@triton.jit
def apply_gates(
    x, out, channel_gate, pixel_gate,
    hidden, weight, units, TILE_UNITS: tl.constexpr, RESIDUAL: tl.constexpr,
    channels, pixels, CHANNELS_LAST: tl.constexpr,
    TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr,
):  # fmt: skip
    """Given `hidden`, it saves a launch by making and storing the channel gate itself."""
    n, c, p = _tile_from_the_end(TILE_CHANNELS, TILE_PIXELS)
    tile = load_tile(x, n, c, p, channels, pixels, CHANNELS_LAST)
    if hidden is None:
        gate = load_row(channel_gate, n, c, channels)
    else:
        gate = RESIDUAL + _excited(hidden, weight, n, c, channels, units, TILE_UNITS)
        if tl.program_id(0) == 0:
            store_row(channel_gate, gate, n, c, channels)
    tile = tile * gate[:, None] * load_gate(pixel_gate, n, p, pixels)[None, :]
    store_tile(out, tile, n, c, p, channels, pixels, CHANNELS_LAST)


@triton.jit
def _d_refined(refined, incoming, pixel_gate, maps, d_maps, map_ties, n, p, channels, pixels):
    """The gradient at `refined`, which is x * channel_gate."""
    gradient = incoming * load_gate(pixel_gate, n, p, pixels)[None, :]
    if d_maps is not None:
        is_peak = refined == load_row(maps, 2 * n + 1, p, pixels)[None, :]
        ties = tl.maximum(load_row(map_ties, n, p, pixels), 1.0)
        share = load_row(d_maps, 2 * n + 1, p, pixels) / ties
        gradient += load_row(d_maps, 2 * n, p, pixels)[None, :] / channels
        gradient += tl.where(is_peak, share[None, :], 0.0)
    return gradient


@triton.jit
def gate_gradients(
    x, d_out, channel_gate, pixel_gate, maps, d_maps, map_ties,
    pooled, channel_parts, pixel_parts, PIXEL_GATE_IS: tl.constexpr,
    channels, pixels, CHANNELS_LAST: tl.constexpr,
    TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr,
):  # fmt: skip
    """`channel_parts` is N x splits x 2 x C: the channel gate's gradient, then `pooled`'s ties.

    `pixel_parts` is N x groups x pixels: the pixel gate's gradient, or that of its sigmoid's input.
    """
    split, group, n = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    splits, c = tl.num_programs(0), span(group, TILE_CHANNELS)
    gate = load_gate(channel_gate, n, c, channels)[:, None]
    if pooled is not None:
        peak = load_row(pooled, 2 * n + 1, c, channels)[:, None]
    total = tl.zeros([TILE_CHANNELS, TILE_PIXELS], tl.float32)
    ties = tl.zeros([TILE_CHANNELS, TILE_PIXELS], tl.float32)
    for strip in range(split, tl.cdiv(pixels, TILE_PIXELS), splits):
        p = span(strip, TILE_PIXELS)
        tile = load_tile(x, n, c, p, channels, pixels, CHANNELS_LAST)
        incoming = load_tile(d_out, n, c, p, channels, pixels, CHANNELS_LAST)
        refined = tile * gate
        if pixel_parts is not None:
            d_pixel = tl.sum(incoming * refined, 0)
            if PIXEL_GATE_IS is not None:
                sigmoid = load_row(pixel_gate, n, p, pixels)
                if PIXEL_GATE_IS == "1 + sigmoid":
                    sigmoid -= 1
                d_pixel *= sigmoid * (1 - sigmoid)
            store_row(pixel_parts, d_pixel, n * tl.num_programs(1) + group, p, pixels)
        total += tile * _d_refined(
            refined, incoming, pixel_gate, maps, d_maps, map_ties, n, p, channels, pixels
        )
        if pooled is not None:
            ties += (inside(c, p, channels, pixels) & (tile == peak)).to(tl.float32)
    if channel_parts is not None:
        part = n * splits + split
        store_row(channel_parts, tl.sum(total, 1), 2 * part, c, channels)
        store_row(channel_parts, tl.sum(ties, 1), 2 * part + 1, c, channels)


@triton.jit
def feature_gradients(
    x, d_out, channel_gate, pixel_gate, maps, d_maps, map_ties,
    pooled, d_pooled, channel_totals, d_x,
    channels, pixels, CHANNELS_LAST: tl.constexpr,
    TILE_CHANNELS: tl.constexpr, TILE_PIXELS: tl.constexpr,
):  # fmt: skip
    """`channel_totals` is the sum of `channel_parts`. Without a maximum, `x` is never read."""
    n, c, p = _tile_from_the_end(TILE_CHANNELS, TILE_PIXELS)
    gate = load_gate(channel_gate, n, c, channels)[:, None]
    tile = load_tile(x, n, c, p, channels, pixels, CHANNELS_LAST)
    incoming = load_tile(d_out, n, c, p, channels, pixels, CHANNELS_LAST)
    gradient = gate * _d_refined(
        tile * gate, incoming, pixel_gate, maps, d_maps, map_ties, n, p, channels, pixels
    )
    if d_pooled is not None:
        gradient += load_row(d_pooled, 2 * n, c, channels)[:, None] / pixels
    if pooled is not None:
        is_peak = tile == load_row(pooled, 2 * n + 1, c, channels)[:, None]
        ties = tl.maximum(load_row(channel_totals, 2 * n + 1, c, channels), 1.0)
        share = load_row(d_pooled, 2 * n + 1, c, channels) / ties
        gradient += tl.where(is_peak, share[:, None], 0.0)
    store_tile(d_x, gradient, n, c, p, channels, pixels, CHANNELS_LAST)
