"""CBAM and FAM in float32 inference, each as a single call.

A map that fits the cache is gated in tens of microseconds, so every call from Python would show in
the time, and so would wrapping each tensor as an array. Tensors therefore come as the addresses of
their dense float32 data, and the caller keeps them alive.
"""

from typing import Any

import numpy as np
from numba import carray, types

from fambench.backends.cpu.conv_kernels import SIDE, convolve
from fambench.backends.cpu.gate_kernels import gate
from fambench.backends.cpu.jit import Chain, helper
from fambench.backends.cpu.lanes import (
    intrinsic,
)
from fambench.backends.cpu.layer_kernels import gate_logits, rectify, squash
from fambench.backends.cpu.pool_kernels import (
    merge_parts,
    pool_cached_columns,
    pool_columns,
    pool_rows,
)
from fambench.backends.cpu.tiles import WIDEST_LANES, Grid

Array = np.ndarray
Shape = tuple[int, int, int, int]
Addresses = tuple[int, ...]
CACHED_BYTES = 20 << 20
MIN_SHARED_CONVOLUTION = 16_384  # elements; fewer are done sooner than sent to another core

_merge_on_one_thread, _convolve_on_one_thread = merge_parts.serial, convolve.serial


@helper
def _floats(*shape: int) -> Array:
    return np.empty(shape, np.float32)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float32)(address), emit


@helper
def _floats_at(address: int, shape: tuple[int, ...]) -> Array:
    return carray(_pointer(address), shape)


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
    grid: Grid,
    x: Array,
    channels_last: bool,
    units: int,
    squeeze: int,
    excite: int,
    residual: float,
) -> Array:
    pooled = _pooled(grid, x, _floats(len(x), 0), not channels_last)
    channels = pooled.shape[2]
    first, second = _floats_at(squeeze, (units, channels)), _floats_at(excite, (channels, units))
    logits = gate_logits(pooled, first, second)
    squash(logits.reshape(-1), residual)
    return logits


@Chain
def _convolved(maps: Array, taps: int, bias: int) -> Array:
    samples, count, height, width = maps.shape
    weight, offset = _floats_at(taps, (1, count, SIDE * SIDE)), float(_floats_at(bias, (1,))[0])
    out = _floats(samples, 1, height, width)
    if maps.size < MIN_SHARED_CONVOLUTION:
        _convolve_on_one_thread(maps, weight, offset, out)
    else:
        convolve(maps, weight, offset, out)
    return out


@helper
def _table_at(address: int, shape: Shape, channels_last: bool) -> Array:
    samples, channels, height, width = shape
    if channels_last:
        return _floats_at(address, (samples, height * width, channels))
    return _floats_at(address, (samples, channels, height * width))


@Chain
def cbam(grid: Grid, shape: Shape, channels_last: bool, units: int, addresses: Addresses) -> None:
    out, features, squeeze, excite, taps, bias = addresses
    x, (samples, _, height, width) = _table_at(features, shape, channels_last), shape
    channel = _channel_gate(grid, x, channels_last, units, squeeze, excite, 0.0)
    maps = _pooled(grid, x, channel, channels_last).reshape(samples, 2, height, width)
    pixel = _convolved(maps, taps, bias).reshape(samples, -1)
    squash(pixel.reshape(-1), 0.0)
    rows, columns = (pixel, channel) if channels_last else (channel, pixel)
    gate(grid, x, rows, columns, _table_at(out, shape, channels_last))


@Chain
def fam(
    grid: Grid, shape: Shape, channels_last: bool, units: int, addresses: Addresses, residual: float
) -> None:
    out, features, prior, squeeze, excite, taps, bias, second_taps, second_bias = addresses
    x, (samples, _, height, width) = _table_at(features, shape, channels_last), shape
    first = _convolved(_floats_at(prior, (samples, 1, height, width)), taps, bias)
    rectify(first.reshape(-1))
    pixel = _convolved(first, second_taps, second_bias).reshape(samples, -1)
    squash(pixel.reshape(-1), 1.0)
    channel = _channel_gate(grid, x, channels_last, units, squeeze, excite, residual)
    rows, columns = (pixel, channel) if channels_last else (channel, pixel)
    gate(grid, x, rows, columns, _table_at(out, shape, channels_last))
