"""N x rows x columns times a gate for each row and one for each column, in one pass."""

import numpy as np
from numba import prange

from fambench.backends.cpu.jit import Kernel, helper
from fambench.backends.cpu.lanes import (
    Lanes,
    filled,
    finish_streaming,
    lane_count,
    lane_sum,
    load,
    store,
    stream,
)
from fambench.backends.cpu.tiles import Grid, accumulate, tile

Array = np.ndarray
# Streaming a smaller result would only move its cost to the next layer, which reads it back.
MIN_STREAMED_BYTES = 24 << 20


@helper
def _row_factor(row_gate: Array, n: int, row: int) -> Lanes:
    return filled(row_gate, row_gate[n, row]) if row_gate.size else filled(row_gate, 1)


@Kernel
def gate(grid: Grid, x: Array, row_gate: Array, column_gate: Array, out: Array) -> None:
    """An empty gate stands for ones.

    Two rows go at once: they share a load of the column gate, and keep more of memory busy. They
    lie half the tile apart, so that each carries on where the one before it ended.
    """
    outgrows_cache = x.size * x.itemsize >= MIN_STREAMED_BYTES
    for task in prange(len(x) * grid[0] * grid[1]):
        n, _, _, top, bottom, left, right = tile(x, grid, task)
        apart = (bottom - top + 1) // 2
        for a in range(top, top + apart):
            b = min(a + apart, bottom - 1)  # of an odd number of rows, the last is written twice
            of_a, of_b = _row_factor(row_gate, n, a), _row_factor(row_gate, n, b)
            for i in range(left, right, lane_count(x)):
                factors = load(column_gate, (n, i)) if column_gate.size else filled(x, 1)
                p, q = load(x, (n, a, i)) * of_a * factors, load(x, (n, b, i)) * of_b * factors
                if outgrows_cache:
                    stream(out, (n, a, i), p)
                    stream(out, (n, b, i), q)
                else:
                    store(out, (n, a, i), p)
                    store(out, (n, b, i), q)
        if outgrows_cache:
            finish_streaming()


@Kernel
def gate_backward(
    grid: Grid,
    x: Array,
    row_gate: Array,
    column_gate: Array,
    d_out: Array,
    d_x: Array,
    d_row_parts: Array,
    d_column_parts: Array,
) -> None:
    for task in prange(len(x) * grid[0] * grid[1]):
        n, band, strip, top, bottom, left, right = tile(x, grid, task)
        for row in range(top, bottom):
            factor = _row_factor(row_gate, n, row)
            d_factor = filled(x, 0)
            for i in range(left, right, lane_count(x)):
                factors = load(column_gate, (n, i)) if column_gate.size else filled(x, 1)
                incoming = load(d_out, (n, row, i))
                product = incoming * load(x, (n, row, i))
                store(d_x, (n, row, i), incoming * factor * factors)
                d_factor = d_factor + product * factors
                if column_gate.size:
                    accumulate(d_column_parts, n, band, i, product * factor, row == top)
            if row_gate.size:
                d_row_parts[n, strip, 0, row] = lane_sum(d_factor)
