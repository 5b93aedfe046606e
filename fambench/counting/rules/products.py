"""Matrix products and convolutions: the operators that have MACs."""

from math import prod
from typing import Any

from torch import Tensor

from fambench.counting.rules.table import Fields, rule


def matrix_product(macs: int, sums: int = 0) -> Fields:
    return {"macs": macs, "elementwise": sums, "linear_flops": 2 * macs, "paper_rule_macs": macs}


def _bias_sums(out: Tensor, bias: Tensor | None) -> int:
    return 0 if bias is None else out.numel()


@rule("linear")
def linear(out: Tensor, x: Tensor, _weight: Tensor, bias: Tensor | None) -> Fields:
    return matrix_product(out.numel() * x.shape[-1], _bias_sums(out, bias))


@rule("matmul mm bmm mv dot vdot _int_mm")
def matmul(out: Tensor, left: Tensor, *_: Any) -> Fields:
    return matrix_product(out.numel() * left.shape[-1])


@rule("addmm baddbmm addmv")
def matmul_and_sum(out: Tensor, _added: Tensor, left: Tensor, *_: Any) -> Fields:
    return matrix_product(out.numel() * left.shape[-1], out.numel())


@rule("addbmm")
def matmuls_into_one_sum(out: Tensor, _added: Tensor, left: Tensor, *_: Any) -> Fields:
    return matrix_product(out.numel() * left.shape[0] * left.shape[-1], out.numel())


@rule("addr")
def outer_product_and_sum(out: Tensor, *_: Any) -> Fields:
    """An outer product sums nothing, so it is a broadcast product, as `torch.outer` is."""
    return {"elementwise": 2 * out.numel()}


@rule("bilinear")
def bilinear(out: Tensor, _left: Any, _right: Any, weight: Tensor, bias: Tensor | None) -> Fields:
    """For each output, the left input meets a matrix, and the result meets the right input."""
    _, left_size, right_size = weight.shape
    macs = out.numel() * (left_size * right_size + right_size)
    return matrix_product(macs, _bias_sums(out, bias))


def _convolution(out: Tensor, macs: int, paper_rule_depth: int, bias: Tensor | None) -> Fields:
    return {
        "macs": macs,
        "elementwise": _bias_sums(out, bias),
        "conv_flops": 2 * macs,
        "paper_rule_macs": out.numel() * paper_rule_depth + _bias_sums(out, bias),
    }


@rule("conv1d conv2d conv3d")
def convolution(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *_: Any) -> Fields:
    depth, spatial = prod(weight.shape[1:]), slice(2 - weight.ndim, None)
    if prod(weight.shape[spatial]) == prod(x.shape[spatial]) == 1:
        return matrix_product(out.numel() * depth, _bias_sums(out, bias))
    return _convolution(out, out.numel() * depth, depth, bias)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d")
def transposed(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *_: Any) -> Fields:
    """Each input meets the kernel once. The paper's rule charges each output instead."""
    groups = out.shape[1 - weight.ndim] // weight.shape[1]
    paper_rule_depth = weight.shape[0] // groups * prod(weight.shape[2:])
    return _convolution(out, x.numel() * prod(weight.shape[1:]), paper_rule_depth, bias)


@rule("convolution")
def either_convolution(out: Tensor, x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Fields:
    is_transposed = rest[3]
    return (transposed if is_transposed else convolution)(out, x, weight, bias)


@rule("conv_tbc")
def time_first_convolution(out: Tensor, _x: Any, weight: Tensor, bias: Tensor, *_: Any) -> Fields:
    depth = prod(weight.shape[:2])
    return _convolution(out, out.numel() * depth, depth, bias)


@rule("torchvision::deform_conv2d")
def deformable(
    out: Tensor, x: Tensor, weight: Tensor, _offset: Any, _mask: Any, bias: Tensor, *rest: Any
) -> Fields:
    """A convolution of bilinear samples. Where there is no bias, torchvision adds one of zeros."""
    is_modulated = rest[-1]
    samples = prod(x.shape[:2]) * prod(weight.shape[2:]) * prod(out.shape[2:])
    depth = prod(weight.shape[1:])
    fields = _convolution(out, out.numel() * depth, depth, bias)
    fields["elementwise"] += samples * (5 if is_modulated else 4)
    return fields
