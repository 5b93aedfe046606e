# mypy: allow-untyped-defs, allow-incomplete-defs
"""A size-preserving 7x7 convolution from a few contiguous maps to one, and its gradients."""

import triton
import triton.language as tl

from fambench.backends.cuda.tiles import load_row, relu, span, store_row

STRIP_PIXELS = tl.constexpr(512)
TAPS = tl.constexpr(49)
SLOTS = tl.constexpr(64)  # the taps and the bias, rounded up to a power of two
GRADIENT_PIXELS = tl.constexpr(64)


@triton.jit
def _strip(job, pixels):
    """A job's sample and pixels."""
    strips = tl.cdiv(pixels, STRIP_PIXELS)
    return job // strips, span(job % strips, STRIP_PIXELS)


@triton.jit
def _filtered(maps, taps, n, p, height, width, MAPS: tl.constexpr, FLIPPED: tl.constexpr):
    pixels, row, column = height * width, p // width, p % width
    sample = maps + n.to(tl.int64) * MAPS * pixels
    total = tl.zeros([STRIP_PIXELS], tl.float32)
    for tap_row in range(MAPS * 7):
        down = tap_row % 7 - 3
        line = sample + tap_row // 7 * pixels + p + down * width
        has_row = (row + down >= 0) & (row + down < height) & (p < pixels)
        for right in tl.static_range(-3, 4):
            tap = tap_row * 7 + right + 3
            if FLIPPED:
                tap = TAPS - 1 - tap
            has_pixel = has_row & (column + right >= 0) & (column + right < width)
            seen = tl.load(line + right, has_pixel, 0.0).to(tl.float32)
            total += tl.load(taps + tap).to(tl.float32) * seen
    return total


@triton.jit
def convolve_strip(
    job, maps, taps, bias, out, height, width, MAPS: tl.constexpr, THEN: tl.constexpr
):
    n, p = _strip(job, height * width)
    total = _filtered(maps, taps, n, p, height, width, MAPS, False)
    if bias is not None:
        total += tl.load(bias).to(tl.float32)
    if THEN == "relu":
        total = relu(total)
    elif THEN == "sigmoid":
        total = tl.sigmoid(total)
    elif THEN == "1 + sigmoid":
        total = 1 + tl.sigmoid(total)
    store_row(out, total, n, p, height * width)


@triton.jit
def convolve(maps, taps, bias, out, height, width, MAPS: tl.constexpr, THEN: tl.constexpr):
    convolve_strip(tl.program_id(0), maps, taps, bias, out, height, width, MAPS, THEN)


@triton.jit
def map_gradients(d_out, taps, rectified, d_maps, height, width):
    """If the maps came out of a ReLU they are given as `rectified`, and its slope is applied."""
    pixels, which = height * width, tl.program_id(1)
    n, p = _strip(tl.program_id(0), pixels)
    total = _filtered(d_out, taps + which * TAPS, n, p, height, width, 1, True)
    row = n * tl.num_programs(1) + which
    if rectified is not None:
        total = tl.where(load_row(rectified, row, p, pixels) <= 0, 0.0, total)
    store_row(d_maps, total, row, p, pixels)


@triton.jit
def tap_gradients(maps, d_out, parts, height, width):
    """Each program's share of the gradients of one map's taps, then of the bias."""
    split, which, n = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    splits, map_count, pixels = tl.num_programs(0), tl.num_programs(1), height * width
    source = maps + (n * map_count + which).to(tl.int64) * pixels
    slot = tl.arange(0, SLOTS)[:, None]
    total = tl.zeros([SLOTS, GRADIENT_PIXELS], tl.float32)
    for start in range(split * GRADIENT_PIXELS, pixels, splits * GRADIENT_PIXELS):
        p = start + tl.arange(0, GRADIENT_PIXELS)[None, :]
        row, column = p // width + slot // 7 - 3, p % width + slot % 7 - 3
        on_map = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        seen = tl.load(source + row * width + column, on_map & (slot < TAPS) & (p < pixels), 0.0)
        total += tl.where(slot == TAPS, 1.0, seen.to(tl.float32)) * load_row(d_out, n, p, pixels)
    part = (n * splits + split) * map_count + which
    store_row(parts, tl.sum(total, 1), part, tl.arange(0, SLOTS), SLOTS)
