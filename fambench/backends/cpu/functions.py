"""The kernels as differentiable functions on N x C x H x W tensors.

The kernels check no bounds: callers see to it that shapes and precisions agree. Reshaping is done
in NumPy, where it is several times cheaper and adds no autograd nodes. Features may be
bfloat16; their gates and pooled values are then float32.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from fambench.backends.cpu import conv_kernels, gate_kernels, pages, pool_kernels
from fambench.backends.cpu.tiles import grid_of, whole_vectors

Array = np.ndarray
CONVOLUTION_WORK = 8  # an input pixel of the 7x7 convolution costs about this many gated elements


def _array(tensor: Tensor) -> Array:
    return tensor.contiguous().numpy(force=True)


def working_dtype(features: Tensor) -> torch.dtype:
    return torch.float64 if features.dtype == torch.float64 else torch.float32


def _vectors(tensor: Tensor | None, table: Array) -> Array:
    """N x length, which is empty for None."""
    if tensor is None:
        return np.empty((len(table), 0), np.float64 if table.itemsize == 8 else np.float32)
    return _array(tensor).reshape(len(table), -1)


def _table(features: Tensor, channels_last: bool) -> Array:
    """N x pixels x channels, or N x channels x pixels. It is a view if the layout agrees."""
    samples, channels, _, _ = features.shape
    if features.dtype == torch.bfloat16:
        features = features.view(torch.uint16)
    if channels_last:
        array = features.contiguous(memory_format=torch.channels_last).numpy(force=True)
        return array.transpose(0, 2, 3, 1).reshape(samples, -1, channels)
    return _array(features).reshape(samples, channels, -1)


def _parts(result: Array, count: int) -> Array:
    """Room for `count` tiles' parts of an N x K x length result; a lone tile writes it in place."""
    if count == 1:
        return result[:, None]
    samples, kinds, length = result.shape
    # A load that follows a cut-off store stalls, so the rows are whole vectors.
    return np.empty((samples, count, kinds, whole_vectors(length)), result.dtype)


def _merge(parts: Array, result: Array) -> None:
    if parts.shape[1] > 1:
        pool_kernels.merge_parts.serial(parts, result)


def _gradient_like(tensor: Tensor | None, vectors: Array) -> tuple[Tensor | None, Array]:
    """An empty gradient for a gate that may be absent, and its N x 1 x length view."""
    if tensor is None:
        return None, vectors[:, None]
    gradient = tensor.new_empty(tensor.shape)
    return gradient, gradient.numpy().reshape(len(vectors), 1, -1)


class _KernelFunction(Function):
    @classmethod
    def call(cls, *arguments: Any) -> Tensor:
        """Skips autograd's bookkeeping, which costs as much as a small kernel, when it can."""
        return cls.apply(*arguments) if torch.is_grad_enabled() else cls.forward(None, *arguments)


class Pool(_KernelFunction):
    """Mean and maximum of dense features.

    They are N x 2 x C, over pixels; or, given a channel gate, N x 2 x H x W, over gated channels.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, channel_gate: Tensor | None) -> Tensor:
        channels_last = not features.is_contiguous()
        of_rows = channels_last == (channel_gate is not None)
        x = _table(features, channels_last)
        grid = grid_of(*x.shape[1:])
        kept = features.shape[1:2] if channel_gate is None else features.shape[2:]
        result = features.new_empty((len(x), 2, *kept), dtype=working_dtype(features))
        pooled = result.numpy().reshape(len(x), 2, -1)
        parts = _parts(pooled, grid[of_rows])
        pool = pool_kernels.pool_rows if of_rows else pool_kernels.pool_columns
        pool(x.size, grid, x, _vectors(channel_gate, x), parts)
        _merge(parts, pooled)
        if ctx:
            ctx.save_for_backward(features, channel_gate, result)
            ctx.layout = channels_last, of_rows, grid
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_result: Tensor) -> tuple[Tensor | None, ...]:
        features, channel_gate, result = ctx.saved_tensors
        channels_last, of_rows, grid = ctx.layout
        x = _table(features, channels_last)
        scale, pooled = _vectors(channel_gate, x), _array(result).reshape(len(x), 2, -1)
        inputs = grid, of_rows, x, scale, pooled

        ties = result.new_empty((len(x), 1, pooled.shape[2])).numpy()
        parts = _parts(ties, grid[of_rows])
        pool_kernels.count_ties(x.size, *inputs, parts)
        _merge(parts, ties)
        shares = result.new_empty(pooled.shape).numpy()
        d_pooled = _array(d_result).reshape(pooled.shape)
        pool_kernels.share_out.serial(d_pooled, x.shape[1 + of_rows], ties, shares)

        d_features = pages.empty_like(features)
        d_channel_gate, d_scale = _gradient_like(channel_gate, scale)
        parts = _parts(d_scale, grid[not of_rows])
        pool_kernels.pool_backward(
            x.size, *inputs, shares, _table(d_features, channels_last), parts
        )
        _merge(parts, d_scale)
        return d_features, d_channel_gate


class ApplyGates(_KernelFunction):
    """Dense features times an N x C gate, and times an N x 1 x H x W gate if there is one."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, channel: Tensor, pixel: Tensor | None) -> Tensor:
        channels_last = not features.is_contiguous()
        x, out = _table(features, channels_last), pages.empty_like(features)
        row_gate, column_gate = (pixel, channel) if channels_last else (channel, pixel)
        inputs = grid_of(*x.shape[1:]), x, _vectors(row_gate, x), _vectors(column_gate, x)
        gate_kernels.gate(x.size, *inputs, _table(out, channels_last))
        if ctx:
            ctx.save_for_backward(features, row_gate, column_gate)
            ctx.channels_last = channels_last
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (features, row_gate, column_gate), channels_last = ctx.saved_tensors, ctx.channels_last
        x, d_features = _table(features, channels_last), pages.empty_like(features)
        grid, rows, columns = grid_of(*x.shape[1:]), _vectors(row_gate, x), _vectors(column_gate, x)
        d_row_gate, d_rows = _gradient_like(row_gate, rows)
        d_column_gate, d_columns = _gradient_like(column_gate, columns)
        row_parts, column_parts = _parts(d_rows, grid[1]), _parts(d_columns, grid[0])
        tables = _table(d_out, channels_last), _table(d_features, channels_last)
        gate_kernels.gate_backward(x.size, grid, x, rows, columns, *tables, row_parts, column_parts)
        _merge(row_parts, d_rows)
        _merge(column_parts, d_columns)
        if channels_last:
            return d_features, d_column_gate, d_row_gate
        return d_features, d_row_gate, d_column_gate


class MapConvolution(_KernelFunction):
    """A size-preserving 7x7 convolution to one channel."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if ctx:
            ctx.save_for_backward(maps, weight)
        return _convolve(maps, _array(weight), 0.0 if bias is None else bias.item())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight), d_out = ctx.saved_tensors, d_out.contiguous()
        needs_maps, _, needs_bias = ctx.needs_input_grad
        x, taps, d_maps = _array(maps), _array(weight), None
        bands = conv_kernels.band_count(x.shape[2])
        totals = np.empty((1, 1, taps.size + 1), x.dtype)
        parts = _parts(totals, len(x) * bands)
        conv_kernels.weight_gradient(CONVOLUTION_WORK * x.size, bands, x, _array(d_out), parts)
        _merge(parts, totals)
        if needs_maps:
            d_maps = _convolve(d_out, taps.swapaxes(0, 1)[:, :, ::-1, ::-1].copy(), 0.0)
        d_weight = torch.from_numpy(totals[0, 0, :-1].reshape(taps.shape))
        return d_maps, d_weight, torch.from_numpy(totals[0, 0, -1:]) if needs_bias else None


def _convolve(maps: Tensor, taps: Array, bias: float) -> Tensor:
    x = _array(maps)
    samples, _, height, width = x.shape
    out = maps.new_empty((samples, len(taps), height, width))
    flat = taps.reshape(*taps.shape[:2], -1)
    conv_kernels.convolve(CONVOLUTION_WORK * x.size, x, flat, bias, out.numpy())
    return out
