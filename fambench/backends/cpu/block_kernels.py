"""CBAM and FAM in float32 inference, each as a single call.

A map that fits the cache is gated in tens of microseconds, so every call from Python would show in
the time. `x` and `out` are tables, as in `pool_kernels`.
"""

import numpy as np

from fambench.backends.cpu.conv_kernels import convolve
from fambench.backends.cpu.gate_kernels import gate
from fambench.backends.cpu.jit import Chain, helper, small_kernel
from fambench.backends.cpu.lanes import (
    filled,
    lane_count,
    lane_sum,
    load,
    maximum,
    multiply_add,
    store,
)
from fambench.backends.cpu.pool_kernels import (
    merge_parts,
    pool_cached_columns,
    pool_columns,
    pool_rows,
)
from fambench.backends.cpu.sigmoid import sigmoid
from fambench.backends.cpu.tiles import WIDEST_LANES, Grid

Array = np.ndarray
CACHED_BYTES = 20 << 20
MIN_SHARED_CONVOLUTION = 16_384  # elements; fewer are done sooner than sent to another core

_merge_on_one_thread, _convolve_on_one_thread = merge_parts.serial, convolve.serial


@helper
def _floats(*shape: int) -> Array:
    return np.empty(shape, np.float32)


@small_kernel
def _gate_logits(pooled: Array, squeeze: Array, excite: Array) -> Array:
    """N x 2 x C to N x C. The second layer is linear, so one product serves mean and maximum."""
    units, channels = squeeze.shape
    hidden, logits = _floats(units), _floats(len(pooled), channels)
    for n in range(len(pooled)):
        for unit in range(units):
            of_mean = of_peak = filled(pooled, 0)
            for i in range(0, channels, lane_count(pooled)):
                weights = load(squeeze, (unit, i))
                of_mean = multiply_add(weights, load(pooled, (n, 0, i)), of_mean)
                of_peak = multiply_add(weights, load(pooled, (n, 1, i)), of_peak)
            hidden[unit] = np.maximum(lane_sum(of_mean), 0) + np.maximum(lane_sum(of_peak), 0)
        for channel in range(channels):
            total = filled(pooled, 0)
            for i in range(0, units, lane_count(pooled)):
                total = multiply_add(load(excite, (channel, i)), load(hidden, (i,)), total)
            logits[n, channel] = lane_sum(total)
    return logits


@small_kernel
def _rectify(values: Array) -> None:
    for i in range(0, len(values), lane_count(values)):
        store(values, (i,), maximum(load(values, (i,)), 0))


@small_kernel
def _squash(values: Array, residual: float) -> None:
    for i in range(0, len(values), lane_count(values)):
        store(values, (i,), sigmoid(load(values, (i,))) + residual)


@Chain
def _pooled(grid: Grid, x: Array, scale: Array, of_rows: bool) -> Array:
    length, count = (x.shape[1], grid[1]) if of_rows else (x.shape[2], grid[0])
    pooled = _floats(len(x), 2, length)
    if count == 1:
        parts = pooled.reshape(len(x), 1, 2, length)
    else:
        parts = _floats(len(x), count, 2, -(-length // WIDEST_LANES) * WIDEST_LANES)
    if of_rows:
        pool_rows(grid, x, scale, parts)
    elif scale.size and x.shape[1] % 8 == 0 and x.nbytes <= CACHED_BYTES:
        pool_cached_columns(grid, x, scale, parts)
    else:
        pool_columns(grid, x, scale, parts)
    if count > 1:
        _merge_on_one_thread(parts, pooled)
    return pooled


@Chain
def _channel_gate(
    grid: Grid, x: Array, channels_last: bool, squeeze: Array, excite: Array, residual: float
) -> Array:
    pooled = _pooled(grid, x, _floats(len(x), 0), not channels_last)
    logits = _gate_logits(pooled, squeeze, excite)
    _squash(logits.reshape(-1), residual)
    return logits


@Chain
def _convolved(maps: Array, taps: Array, bias: float) -> Array:
    samples, count, height, width = maps.shape
    out = _floats(samples, 1, height, width)
    if maps.size < MIN_SHARED_CONVOLUTION:
        _convolve_on_one_thread(maps, taps.reshape(1, count, -1), bias, out)
    else:
        convolve(maps, taps.reshape(1, count, -1), bias, out)
    return out


@Chain
def cbam(
    grid: Grid, x: Array, out: Array, channels_last: bool, height: int, weights: tuple[Array, ...]
) -> None:
    squeeze, excite, taps, bias = weights
    channel = _channel_gate(grid, x, channels_last, squeeze, excite, 0.0)
    maps = _pooled(grid, x, channel, channels_last).reshape(len(x), 2, height, -1)
    pixel = _convolved(maps, taps, float(bias[0])).reshape(len(x), -1)
    _squash(pixel.reshape(-1), 0.0)
    rows, columns = (pixel, channel) if channels_last else (channel, pixel)
    gate(grid, x, rows, columns, out)


@Chain
def fam(
    grid: Grid,
    x: Array,
    out: Array,
    channels_last: bool,
    prior: Array,
    weights: tuple[Array, ...],
    channel_residual: float,
) -> None:
    squeeze, excite, first_taps, first_bias, second_taps, second_bias = weights
    first = _convolved(prior, first_taps, float(first_bias[0]))
    _rectify(first.reshape(-1))
    pixel = _convolved(first, second_taps, float(second_bias[0])).reshape(len(x), -1)
    _squash(pixel.reshape(-1), 1.0)
    channel = _channel_gate(grid, x, channels_last, squeeze, excite, channel_residual)
    rows, columns = (pixel, channel) if channels_last else (channel, pixel)
    gate(grid, x, rows, columns, out)
