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


@helper
def _write(out: Array, index: tuple[int, int, int], value: Lanes, streamed: bool) -> None:
    if streamed:
        stream(out, index, value)
    else:
        store(out, index, value)


@helper
def _gate_tile(
    place: tuple[int, ...], x: Array, rows: Array, columns: Array, out: Array, streamed: bool
) -> None:
    """Four rows go at once: they share a load of the column gate, and keep more of memory busy.

    They lie a quarter of the tile apart, so that each carries on where the one before it ended.
    """
    n, _, _, top, bottom, left, right = place
    apart, last = (bottom - top + 3) // 4, bottom - 1
    for a in range(top, top + apart):
        # Where the rows are not in whole fours, the last is written more than once.
        b, c, d = min(a + apart, last), min(a + 2 * apart, last), min(a + 3 * apart, last)
        of_a, of_b = _row_factor(rows, n, a), _row_factor(rows, n, b)
        of_c, of_d = _row_factor(rows, n, c), _row_factor(rows, n, d)
        for i in range(left, right, lane_count(x)):
            factors = load(columns, (n, i)) if columns.size else filled(x, 1)
            p, q = load(x, (n, a, i)) * of_a * factors, load(x, (n, b, i)) * of_b * factors
            r, s = load(x, (n, c, i)) * of_c * factors, load(x, (n, d, i)) * of_d * factors
            _write(out, (n, a, i), p, streamed)
            _write(out, (n, b, i), q, streamed)
            _write(out, (n, c, i), r, streamed)
            _write(out, (n, d, i), s, streamed)


@Kernel
def gate(grid: Grid, x: Array, row_gate: Array, column_gate: Array, out: Array) -> None:
    """An empty gate stands for ones. Each way of writing is compiled into a loop of its own."""
    outgrows_cache = x.size * x.itemsize >= MIN_STREAMED_BYTES
    for task in prange(len(x) * grid[0] * grid[1]):
        if outgrows_cache:
            _gate_tile(tile(x, grid, task), x, row_gate, column_gate, out, True)
            finish_streaming()
        else:
            _gate_tile(tile(x, grid, task), x, row_gate, column_gate, out, False)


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
