"""The kernels as differentiable functions on tensors."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from fambench.backends import conv_kernels, gate_kernels
from fambench.backends.jit import launch


class _Kernel(Function):
    @classmethod
    def call(cls, *arguments: Any) -> Tensor:
        """Skips autograd's bookkeeping, which costs as much as a small kernel, when it can."""
        return cls.apply(*arguments) if torch.is_grad_enabled() else cls.forward(None, *arguments)


class Pool(_Kernel):
    """The mean and maximum along one axis of N x rows x columns, scaled along it first."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, scale: Tensor | None, axis: int) -> Tensor:
        pooled = table.new_empty(len(table), 2, table.shape[3 - axis])
        factors = table.new_empty(len(table), 0) if scale is None else scale.contiguous()
        pool = gate_kernels.pool_rows if axis == 2 else gate_kernels.pool_columns
        launch(pool, table.numel(), table, factors, pooled)
        if ctx:
            ctx.save_for_backward(table, factors, pooled)
            ctx.axis = axis
        return pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_pooled: Tensor) -> tuple[Tensor | None, ...]:
        table, factors, pooled = ctx.saved_tensors
        d_table, d_factors = torch.empty_like(table), torch.empty_like(factors)
        rows, columns = gate_kernels.pool_rows_backward, gate_kernels.pool_columns_backward
        inputs = table, factors, pooled, d_pooled.contiguous()
        launch(rows if ctx.axis == 2 else columns, table.numel(), *inputs, d_table, d_factors)
        return d_table, d_factors if factors.numel() else None, None


class GateBothWays(_Kernel):
    """N x rows x columns times a gate for each row and one for each column."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, row_gate: Tensor, column_gate: Tensor) -> Tensor:
        inputs = table, row_gate.contiguous(), column_gate.contiguous()
        out = torch.empty_like(table)
        launch(gate_kernels.gate, table.numel(), *inputs, out)
        if ctx:
            ctx.save_for_backward(*inputs)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        inputs = ctx.saved_tensors
        gradients = tuple(map(torch.empty_like, inputs))
        launch(gate_kernels.gate_backward, d_out.numel(), *inputs, d_out.contiguous(), *gradients)
        return gradients


class MapConvolution(_Kernel):
    """A size-preserving 7x7 convolution to one channel."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        maps = maps.contiguous()
        if ctx:
            ctx.save_for_backward(maps, weight)
        return _convolve(maps, weight[0], 0.0 if bias is None else bias.item())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight), d_out = ctx.saved_tensors, d_out.contiguous()
        needs_maps, _, needs_bias = ctx.needs_input_grad
        d_weight, d_maps = weight.new_empty(weight.shape), None
        launch(conv_kernels.weight_gradient, 8 * maps.numel(), maps, d_out[:, 0], d_weight[0])
        if needs_maps:
            planes = [_convolve(d_out, taps, 0.0) for taps in weight[0].flip(1, 2).split(1)]
            d_maps = planes[0] if len(planes) == 1 else torch.cat(planes, 1)
        return d_maps, d_weight, d_out.sum().view(1) if needs_bias else None


def _convolve(maps: Tensor, weight: Tensor, bias: float) -> Tensor:
    out = maps.new_empty(len(maps), 1, *maps.shape[2:])
    launch(conv_kernels.convolve, 8 * maps.numel(), maps, weight.contiguous(), bias, out[:, 0])
    return out
