"""What each operator costs.

- MACs: the multiply-accumulates of convolutions and matrix products.
- Element-wise: one for each output element of a pointwise operator or a bias.
- Reduced: one for each element that a reduction or a pooling window reads.

A rule takes the operator's first output and its arguments, and returns fields of `Cost`.
Rules sit on the composite operators where there is one, so they do not depend on the device.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor

Fields = dict[str, int]
Rule = Callable[..., Fields]
RULES: dict[str, Rule] = {}

# These move or make data without arithmetic. `clone` is tagged pointwise, so they come first.
COPIES = frozenset(
    """
    _to_copy _unsafe_index arange cat channel_shuffle clone col2im constant_pad_nd copy embedding
    eye fill flip full full_like gather im2col index index_select linspace max_unpool2d
    native_channel_shuffle new_full new_ones new_zeros ones ones_like pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d repeat replication_pad1d replication_pad2d roll scalar_tensor
    stack tril triu upsample_nearest1d upsample_nearest2d _upsample_nearest_exact2d zero zeros
    zeros_like
    """.split()  # noqa: SIM905
)
NO_WORK = frozenset(
    """
    _local_scalar_dense _unsafe_view empty empty_like empty_strided is_same_size lift_fresh
    new_empty new_empty_strided unsafe_split
    """.split()  # noqa: SIM905
)
POOLING_REDUCTIONS = {"mean", "sum", "amax", "amin", "max", "min"}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def tagged_rule(operator: Any, name: str) -> Rule | None:
    if torch.Tag.reduction in operator.tags:
        if name == "mean":
            return mean
        return pooling if name in POOLING_REDUCTIONS else reduction
    return pointwise if torch.Tag.pointwise in operator.tags else None


@rule("prelu", "hardswish", "hardsigmoid", "hardtanh", "log_sigmoid", "softplus", "floor_divide")
def pointwise(out: Tensor, *_: Any, **__: Any) -> Fields:
    return {"elementwise": out.numel()}


@rule("relu")
def relu(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel(), "relu_flops": out.numel()}


@rule("sigmoid")
def sigmoid(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel(), "sigmoid_flops": 4 * out.numel()}


@rule("silu", "glu")
def sigmoid_and_product(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": 2 * out.numel(), "sigmoid_flops": 4 * out.numel()}


@rule("addcmul", "addcdiv")
def two_steps(out: Tensor, *_: Any, **__: Any) -> Fields:
    return {"elementwise": 2 * out.numel()}


def _products(out: Tensor, macs: int, biased: bool) -> Fields:
    return {
        "macs": macs,
        "elementwise": out.numel() * biased,
        "linear_flops": 2 * macs,
        "paper_rule_macs": macs,
    }


@rule("linear")
def linear(out: Tensor, x: Tensor, _weight: Tensor, bias: Tensor | None = None) -> Fields:
    return _products(out, out.numel() * x.shape[-1], bias is not None)


@rule("matmul", "mm", "bmm", "mv", "dot", "vdot")
def matmul(out: Tensor, left: Tensor, *_: Any, **__: Any) -> Fields:
    return _products(out, out.numel() * left.shape[-1], False)


@rule("addmm", "baddbmm", "addmv")
def matmul_and_sum(out: Tensor, _added: Tensor, left: Tensor, *_: Any, **__: Any) -> Fields:
    return _products(out, out.numel() * left.shape[-1], True)


def _convolution(out: Tensor, macs: int, legacy_depth: int, biased: bool) -> Fields:
    return {
        "macs": macs,
        "elementwise": out.numel() * biased,
        "conv_flops": 2 * macs,
        "paper_rule_macs": out.numel() * (legacy_depth + biased),
    }


@rule("conv1d", "conv2d", "conv3d")
def convolution(out: Tensor, x: Tensor, weight: Tensor, bias: Any = None, *_: Any) -> Fields:
    depth, spatial = prod(weight.shape[1:]), slice(2 - weight.ndim, None)
    if prod(weight.shape[spatial]) == prod(x.shape[spatial]) == 1:
        return _products(out, out.numel() * depth, bias is not None)
    return _convolution(out, out.numel() * depth, depth, bias is not None)


@rule("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def transposed(out: Tensor, x: Tensor, weight: Tensor, bias: Any = None, *_: Any) -> Fields:
    """Each input meets the kernel once. The paper's rule charges each output instead."""
    groups = out.shape[1 - weight.ndim] // weight.shape[1]
    legacy_depth = weight.shape[0] // groups * prod(weight.shape[2:])
    return _convolution(out, x.numel() * prod(weight.shape[1:]), legacy_depth, bias is not None)


@rule("convolution", "_convolution")
def either_convolution(out: Tensor, x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Fields:
    is_transposed = rest[3]
    return (transposed if is_transposed else convolution)(out, x, weight, bias)


@rule("cumsum", "cumprod")
def reduction(_out: Tensor, x: Tensor, *_: Any, **__: Any) -> Fields:
    return {"reduced": x.numel()}


def pooling(_out: Tensor, x: Tensor, *_: Any, **__: Any) -> Fields:
    return {"reduced": x.numel(), "pooling_flops": x.numel()}


def mean(out: Tensor, x: Tensor, dims: Any = None, *_: Any, **__: Any) -> Fields:
    """The paper's rule charges a mean over the map, as adaptive pooling, and no other mean."""
    over_map = x.ndim > 2 and bool(dims) and all(dim % x.ndim > 1 for dim in dims)
    return pooling(out, x) | {"paper_rule_macs": (x.numel() + out.numel()) * over_map}


def _register_pools(dims: int) -> None:
    def adaptive(out: Tensor, x: Tensor, *_: Any) -> Fields:
        reads = prod(out.shape[:-dims])
        for before, after in zip(x.shape[-dims:], out.shape[-dims:], strict=True):
            reads *= sum(-(-(i + 1) * before // after) - i * before // after for i in range(after))
        return {"reduced": reads, "pooling_flops": x.numel()}

    def adaptive_mean(out: Tensor, x: Tensor, *_: Any) -> Fields:
        window = prod(a // b for a, b in zip(x.shape[-dims:], out.shape[-dims:], strict=True))
        return adaptive(out, x) | {"paper_rule_macs": (window + 1) * out.numel()}

    def windowed(out: Tensor, x: Tensor, kernel: list[int], *_: Any) -> Fields:
        area = prod(kernel) if len(kernel) == dims else kernel[0] ** dims
        return {"reduced": out.numel() * area, "pooling_flops": x.numel()}

    def windowed_mean(out: Tensor, x: Tensor, kernel: list[int], *_: Any) -> Fields:
        fields = windowed(out, x, kernel)
        is_global = prod(out.shape[-dims:]) == 1 and fields["reduced"] == x.numel()
        return adaptive_mean(out, x) if is_global else fields

    rule(f"adaptive_max_pool{dims}d")(adaptive)
    rule(f"adaptive_avg_pool{dims}d")(adaptive_mean)
    rule(f"max_pool{dims}d", f"max_pool{dims}d_with_indices")(windowed)
    rule(f"avg_pool{dims}d")(windowed_mean)


for _dims in (1, 2, 3):
    _register_pools(_dims)


@rule("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
def linear_resize(out: Tensor, *_: Any) -> Fields:
    """One for each input that an output is blended from."""
    return {"elementwise": out.numel() * 2 ** (out.ndim - 2)}


@rule("upsample_bicubic2d")
def cubic_resize(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": 16 * out.numel()}


@rule("softmax", "log_softmax", "_softmax", "_log_softmax")
def softmax(out: Tensor, *_: Any) -> Fields:
    """A maximum and a sum; a subtraction, an exponential and a division."""
    return {"elementwise": 3 * out.numel(), "reduced": 2 * out.numel()}


def _standardise(out: Tensor, *affine: Tensor | None) -> Fields:
    """A mean and a variance; a subtraction, a division, and a step for each affine term."""
    steps = 2 + sum(term is not None for term in affine)
    return {"elementwise": steps * out.numel(), "reduced": 2 * out.numel()}


@rule("batch_norm", "instance_norm")
def running_norm(
    out: Tensor, _x: Any, weight: Any, bias: Any, _mean: Any, _var: Any, from_input: bool, *_: Any
) -> Fields:
    """Stored statistics fold into one scale and one shift."""
    fields = _standardise(out, weight, bias) if from_input else {"elementwise": 2 * out.numel()}
    return fields | {"paper_rule_macs": 2 * out.numel()}


@rule("layer_norm", "group_norm")
def input_norm(
    out: Tensor, _x: Any, _extent: Any, weight: Any = None, bias: Any = None, *_: Any
) -> Fields:
    return _standardise(out, weight, bias)


@rule("rms_norm")
def rms_norm(out: Tensor, _x: Any, _extent: Any, weight: Any = None, *_: Any) -> Fields:
    return {"elementwise": (2 + (weight is not None)) * out.numel(), "reduced": out.numel()}
