"""N x rows x columns times a gate for each row and one for each column, in one pass."""

import numpy as np
from numba import prange

from fambench.backends.jit import Kernel
from fambench.backends.lanes import (
    filled,
    finish_streaming,
    lane_count,
    lane_sum,
    load,
    store,
    stream,
)
from fambench.backends.tiles import Grid, accumulate, tile

Array = np.ndarray
# Streaming a smaller result would only move its cost to the next layer, which reads it back.
MIN_STREAMED_BYTES = 24 << 20


@Kernel
def gate(grid: Grid, x: Array, row_gate: Array, column_gate: Array, out: Array) -> None:
    """An empty gate stands for ones."""
    outgrows_cache = x.size * x.itemsize >= MIN_STREAMED_BYTES
    for task in prange(len(x) * grid[0] * grid[1]):
        n, _, _, top, bottom, left, right = tile(x, grid, task)
        for row in range(top, bottom):
            factor = filled(x, row_gate[n, row]) if row_gate.size else filled(x, 1)
            for i in range(left, right, lane_count(x)):
                value = load(x, (n, row, i)) * factor
                value = value * load(column_gate, (n, i)) if column_gate.size else value
                if outgrows_cache:
                    stream(out, (n, row, i), value)
                else:
                    store(out, (n, row, i), value)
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
            factor = filled(x, row_gate[n, row]) if row_gate.size else filled(x, 1)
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
