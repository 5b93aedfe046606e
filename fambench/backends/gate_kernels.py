"""Single-pass kernels for pooling and gating.

Features arrive as N x rows x columns: channels x pixels when contiguous, pixels x channels when
channels-last. Each kernel therefore serves both layouts. Work is cut into tiles by shape alone, and
the tiles' partial results are summed in a fixed order, so no result depends on the thread count.
"""

import numpy as np
from numba import prange

from fambench.backends.jit import helper, kernel, maximum

Array = np.ndarray
TILE_COLUMNS, MIN_TILE_ROWS, MIN_TILE_ELEMENTS = 2048, 64, 32_768


@helper
def _tile_grid(x: Array) -> tuple[int, int, int]:
    """Rows in a tile, then tiles down and across."""
    _, rows, columns = x.shape
    tile_rows = max(MIN_TILE_ROWS, MIN_TILE_ELEMENTS // min(columns, TILE_COLUMNS))
    return tile_rows, -(-rows // tile_rows), -(-columns // TILE_COLUMNS)


@helper
def _tile(x: Array, task: int) -> tuple[int, int, int, range, slice]:
    tile_rows, down, across = _tile_grid(x)
    sample, position = divmod(np.int64(task), down * across)
    row, column = divmod(position, across)
    rows = range(row * tile_rows, min(x.shape[1], (row + 1) * tile_rows))
    return sample, row, column, rows, slice(column * TILE_COLUMNS, (column + 1) * TILE_COLUMNS)


@helper
def _sum_parts(parts: Array, total: Array) -> None:
    for n in range(len(parts)):
        out = total[n]
        out[:] = 0
        for part in parts[n]:
            for i in range(len(out)):
                out[i] += part[i]


@kernel
def pool_rows(x: Array, scale: Array, pooled: Array) -> None:
    """pooled[n, :, row] = the mean and maximum of x[n, row] * scale[n]; scale may be empty."""
    samples, rows, columns = x.shape
    for task in prange(samples * rows):
        n, row = divmod(np.int64(task), rows)
        total, peak = 0.0, x.dtype.type(-np.inf)
        for start in range(0, columns, TILE_COLUMNS):
            values, part = x[n, row, start : start + TILE_COLUMNS], x.dtype.type(0)
            if scale.size:
                factors = scale[n, start : start + TILE_COLUMNS]
                for i in range(len(values)):
                    value = values[i] * factors[i]
                    part, peak = part + value, maximum(peak, value)
            else:
                for i in range(len(values)):
                    part, peak = part + values[i], maximum(peak, values[i])
            total += part
        pooled[n, 0, row], pooled[n, 1, row] = total / columns, peak


@kernel
def pool_columns(x: Array, scale: Array, pooled: Array) -> None:
    """pooled[n, :, column] = the mean and maximum of x[n, :, column] * scale[n]."""
    _, down, across = _tile_grid(x)
    parts = np.empty((len(x), down, 2, x.shape[2]), x.dtype)
    for task in prange(len(x) * down * across):
        n, band, _, rows, columns = _tile(x, task)
        total, peak = parts[n, band, 0, columns], parts[n, band, 1, columns]
        for i in range(len(total)):
            total[i], peak[i] = 0, -np.inf
        for row in rows:
            values = x[n, row, columns]
            factor = scale[n, row] if scale.size else x.dtype.type(1)
            for i in range(len(values)):
                value = values[i] * factor
                total[i], peak[i] = total[i] + value, maximum(peak[i], value)
    for task in prange(len(x) * across):
        n, column = divmod(np.int64(task), across)
        columns = slice(column * TILE_COLUMNS, (column + 1) * TILE_COLUMNS)
        _merge_pools(parts[n], columns, x.shape[1], pooled[n])


@helper
def _merge_pools(parts: Array, columns: slice, count: int, pooled: Array) -> None:
    mean, peak = pooled[0, columns], pooled[1, columns]
    share = pooled.dtype.type(1 / count)
    for i in range(len(mean)):
        mean[i], peak[i] = 0, -np.inf
    for part in parts:
        totals, peaks = part[0, columns], part[1, columns]
        for i in range(len(mean)):
            mean[i], peak[i] = mean[i] + totals[i] * share, maximum(peak[i], peaks[i])


@kernel
def pool_rows_backward(
    x: Array, scale: Array, pooled: Array, d_pooled: Array, d_x: Array, d_scale: Array
) -> None:
    """As in torch's amax, values that tie for the maximum share its gradient."""
    samples, rows, columns = x.shape
    real = x.dtype.type
    band_rows = max(1, MIN_TILE_ELEMENTS // columns)
    bands = -(-rows // band_rows)
    parts = np.zeros((samples, bands, scale.shape[1]), x.dtype)
    for task in prange(samples * bands):
        n, band = divmod(np.int64(task), bands)
        factors, d_factors = scale[n], parts[n, band]
        for row in range(band * band_rows, min(rows, (band + 1) * band_rows)):
            values, out, peak, ties = x[n, row], d_x[n, row], pooled[n, 1, row], 0
            if scale.size:
                for i in range(columns):
                    ties += values[i] * factors[i] == peak
            else:
                for i in range(columns):
                    ties += values[i] == peak
            d_mean, d_peak = d_pooled[n, 0, row] / real(columns), d_pooled[n, 1, row] / real(ties)
            if scale.size:
                for i in range(columns):
                    d_value = d_mean + d_peak * real(values[i] * factors[i] == peak)
                    out[i] = d_value * factors[i]
                    d_factors[i] += d_value * values[i]
            else:
                for i in range(columns):
                    out[i] = d_mean + d_peak * real(values[i] == peak)
    _sum_parts(parts, d_scale)


@kernel
def pool_columns_backward(
    x: Array, scale: Array, pooled: Array, d_pooled: Array, d_x: Array, d_scale: Array
) -> None:
    real = x.dtype.type
    _, down, across = _tile_grid(x)
    tie_parts = np.zeros((len(x), down, x.shape[2]), x.dtype)
    for task in prange(len(x) * down * across):
        n, band, _, rows, columns = _tile(x, task)
        peak, count = pooled[n, 1, columns], tie_parts[n, band, columns]
        for row in rows:
            values, factor = x[n, row, columns], scale[n, row] if scale.size else real(1)
            for i in range(len(values)):
                count[i] += real(values[i] * factor == peak[i])
    ties = np.empty((len(x), x.shape[2]), x.dtype)
    _sum_parts(tie_parts, ties)
    parts = np.empty((len(x), across, x.shape[1]), x.dtype)
    for task in prange(len(x) * down * across):
        n, _, column, rows, columns = _tile(x, task)
        peak, d_mean = pooled[n, 1, columns], d_pooled[n, 0, columns]
        d_peak, share = _divide(d_pooled[n, 1, columns], ties[n, columns]), real(1 / x.shape[1])
        for row in rows:
            values, out, d_factor = x[n, row, columns], d_x[n, row, columns], real(0)
            factor = scale[n, row] if scale.size else real(1)
            for i in range(len(values)):
                d_value = d_mean[i] * share + d_peak[i] * real(values[i] * factor == peak[i])
                out[i] = d_value * factor
                d_factor += d_value * values[i]
            parts[n, column, row] = d_factor
    _sum_parts(parts, d_scale)


@helper
def _divide(a: Array, b: Array) -> Array:
    return a / b


@kernel
def gate(x: Array, row_gate: Array, column_gate: Array, out: Array) -> None:
    samples, rows, columns = x.shape
    for task in prange(samples * rows):
        n, row = divmod(np.int64(task), rows)
        values, factors, result, factor = x[n, row], column_gate[n], out[n, row], row_gate[n, row]
        for i in range(columns):
            result[i] = values[i] * factor * factors[i]


@kernel
def gate_backward(
    x: Array,
    row_gate: Array,
    column_gate: Array,
    d_out: Array,
    d_x: Array,
    d_row_gate: Array,
    d_column_gate: Array,
) -> None:
    _, down, across = _tile_grid(x)
    row_parts = np.empty((len(x), across, x.shape[1]), x.dtype)
    column_parts = np.zeros((len(x), down, x.shape[2]), x.dtype)
    for task in prange(len(x) * down * across):
        n, band, column, rows, columns = _tile(x, task)
        factors, d_factors = column_gate[n, columns], column_parts[n, band, columns]
        for row in rows:
            values, incoming, out = x[n, row, columns], d_out[n, row, columns], d_x[n, row, columns]
            factor, d_factor = row_gate[n, row], x.dtype.type(0)
            for i in range(len(values)):
                product = incoming[i] * values[i]
                out[i] = incoming[i] * factor * factors[i]
                d_factor += product * factors[i]
                d_factors[i] += product * factor
            row_parts[n, column, row] = d_factor
    _sum_parts(row_parts, d_row_gate)
    _sum_parts(column_parts, d_column_gate)
