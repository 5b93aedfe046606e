"""The mean and maximum along one axis of x * scale, where an empty scale stands for ones.

x is N x rows x columns: channels x pixels when contiguous, pixels x channels when channels-last.
Each kernel therefore serves both layouts. `scale` runs along the pooled axis. `parts` has one entry
for each tile along the axis that is summed over.
"""

import numpy as np
from numba import prange

from fambench.backends.cpu.jit import Kernel, helper
from fambench.backends.cpu.lanes import (
    Lanes,
    equal,
    filled,
    keep_first,
    lane_count,
    lane_maximum,
    lane_sum,
    load,
    maximum,
    rounded,
    store,
)
from fambench.backends.cpu.tiles import Grid, accumulate, tile

Array = np.ndarray
ROWS_IN_REGISTERS = 8


@Kernel
def pool_rows(grid: Grid, x: Array, scale: Array, parts: Array) -> None:
    """parts is N x across x 2 x rows."""
    for task in prange(len(x) * grid[0] * grid[1]):
        n, _, strip, top, bottom, left, right = tile(x, grid, task)
        step = lane_count(x)
        last = left + (right - left - 1) // step * step
        for row in range(top, bottom):
            # The last vector goes first, as only it can reach past the row.
            value = load(x, (n, row, last))
            total = rounded(x, value * load(scale, (n, last))) if scale.size else value
            peak = keep_first(total, right - last, -np.inf)
            # Two sets of sums take turns, so that neither waits for its last result.
            other_total, other_peak = filled(x, 0), peak
            for i in range(left, last, step):
                value = load(x, (n, row, i))
                value = rounded(x, value * load(scale, (n, i))) if scale.size else value
                total, other_total = other_total + value, total
                peak, other_peak = maximum(other_peak, value), peak
            total, peak = total + other_total, maximum(peak, other_peak)
            parts[n, strip, 0, row] = lane_sum(total) / parts.dtype.type(x.shape[2])
            parts[n, strip, 1, row] = lane_maximum(peak)


@Kernel
def pool_columns(grid: Grid, x: Array, scale: Array, parts: Array) -> None:
    """parts is N x down x 2 x columns."""
    for task in prange(len(x) * grid[0] * grid[1]):
        n, band, _, top, bottom, left, right = tile(x, grid, task)
        apart = -((top - bottom) // ROWS_IN_REGISTERS)
        for first in range(top, top + apart):
            for i in range(left, right, lane_count(x)):
                total, peak = filled(x, 0), filled(x, -np.inf)
                for offset in range(ROWS_IN_REGISTERS):  # a fixed count is unrolled
                    row = first + offset * apart
                    if row < bottom:
                        value = load(x, (n, row, i))
                        value = rounded(x, value * scale[n, row]) if scale.size else value
                        total, peak = total + value, maximum(peak, value)
                if first > top:
                    total = total + load(parts, (n, band, 0, i))
                    peak = maximum(peak, load(parts, (n, band, 1, i)))
                if first == top + apart - 1:
                    total = total / x.shape[1]
                store(parts, (n, band, 0, i), total)
                store(parts, (n, band, 1, i), peak)


@helper
def _four(scale: Array, n: int, row: int, apart: int) -> tuple[float, ...]:
    first, second = scale[n, row], scale[n, row + apart]
    return first, second, scale[n, row + 2 * apart], scale[n, row + 3 * apart]


@Kernel
def pool_cached_columns(grid: Grid, x: Array, scale: Array, parts: Array) -> None:
    """`pool_columns` for a scaled float32 x with rows in whole eights. Without branches, and with
    the scales in registers, it is a quarter faster from the cache, but slower from memory.
    """
    for task in prange(len(x) * grid[0] * grid[1]):
        n, band, _, top, bottom, left, right = tile(x, grid, task)
        apart = (bottom - top) // ROWS_IN_REGISTERS
        for first in range(top, top + apart):
            factors = _four(scale, n, first, apart) + _four(scale, n, first + 4 * apart, apart)
            share = 1 / x.shape[1] if first == top + apart - 1 else 1.0
            for i in range(left, right, lane_count(x)):
                total = peak = load(x, (n, first, i)) * factors[0]
                for offset in range(1, ROWS_IN_REGISTERS):
                    value = load(x, (n, first + offset * apart, i)) * factors[offset]
                    total, peak = total + value, maximum(peak, value)
                if first > top:
                    total = total + load(parts, (n, band, 0, i))
                    peak = maximum(peak, load(parts, (n, band, 1, i)))
                store(parts, (n, band, 0, i), total * share)
                store(parts, (n, band, 1, i), peak)


@Kernel
def merge_parts(parts: Array, merged: Array) -> None:
    """N x parts x K x length to N x K x length. The first of the K are sums, any second maxima."""
    for n in prange(len(merged)):
        for k in range(merged.shape[1]):
            for i in range(0, merged.shape[2], lane_count(parts)):
                result = load(parts, (n, 0, k, i))
                for part in range(1, parts.shape[1]):
                    value = load(parts, (n, part, k, i))
                    result = maximum(result, value) if k else result + value
                store(merged, (n, k, i), result)


@helper
def _pooled_at(pooled: Array, n: int, k: int, row: int, i: int, of_rows: bool) -> Lanes:
    return filled(pooled, pooled[n, k, row]) if of_rows else load(pooled, (n, k, i))


@helper
def _scale_at(scale: Array, n: int, row: int, i: int, of_rows: bool) -> Lanes:
    if not scale.size:
        return filled(scale, 1)
    return load(scale, (n, i)) if of_rows else filled(scale, scale[n, row])


@Kernel
def count_ties(
    grid: Grid, of_rows: bool, x: Array, scale: Array, pooled: Array, parts: Array
) -> None:
    """How many values equal each maximum. As in torch's amax, they share its gradient."""
    for task in prange(len(x) * grid[0] * grid[1]):
        n, band, strip, top, bottom, left, right = tile(x, grid, task)
        for row in range(top, bottom):
            count = filled(x, 0)
            for i in range(left, right, lane_count(x)):
                value = load(x, (n, row, i))
                if scale.size:
                    value = rounded(x, value * _scale_at(scale, n, row, i, of_rows))
                tied = equal(value, _pooled_at(pooled, n, 1, row, i, of_rows))
                if of_rows:
                    count = count + keep_first(tied, right - i, 0)
                else:
                    accumulate(parts, n, band, i, tied, row == top)
            if of_rows:
                parts[n, strip, 0, row] = lane_sum(count)


@Kernel
def pool_backward(
    grid: Grid,
    of_rows: bool,
    x: Array,
    scale: Array,
    pooled: Array,
    shares: Array,
    d_x: Array,
    d_scale_parts: Array,
) -> None:
    """`shares` holds the gradient that the mean hands each value, and the maximum each tie."""
    for task in prange(len(x) * grid[0] * grid[1]):
        n, band, strip, top, bottom, left, right = tile(x, grid, task)
        for row in range(top, bottom):
            d_factor = filled(x, 0)
            for i in range(left, right, lane_count(x)):
                value, factor = load(x, (n, row, i)), _scale_at(scale, n, row, i, of_rows)
                scaled = rounded(x, value * factor) if scale.size else value
                tied = equal(scaled, _pooled_at(pooled, n, 1, row, i, of_rows))
                d_peak = tied * _pooled_at(shares, n, 1, row, i, of_rows)
                d_scaled = d_peak + _pooled_at(shares, n, 0, row, i, of_rows)
                store(d_x, (n, row, i), d_scaled * factor)
                if scale.size and of_rows:
                    accumulate(d_scale_parts, n, band, i, d_scaled * value, row == top)
                elif scale.size:
                    d_factor = d_factor + d_scaled * value
            if scale.size and not of_rows:
                d_scale_parts[n, strip, 0, row] = lane_sum(d_factor)


@Kernel
def share_out(d_pooled: Array, count: int, ties: Array, shares: Array) -> None:
    for n in prange(len(shares)):
        for i in range(0, shares.shape[2], lane_count(shares)):
            store(shares, (n, 0, i), load(d_pooled, (n, 0, i)) / count)
            store(shares, (n, 1, i), load(d_pooled, (n, 1, i)) / load(ties, (n, 0, i)))
