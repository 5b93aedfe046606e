"""Operators that work on each element alone. Most have no entry: torch tags them as pointwise."""

from typing import Any

from torch import Tensor

from fambench.counting.rules.table import Fields, rule


@rule(
    "prelu _prelu_kernel hardswish hardsigmoid hardtanh log_sigmoid log_sigmoid_forward softplus",
    "rrelu_with_noise rrelu_with_noise_functional floor_divide __irshift__",
    "leaky_relu _conj_physical",  # torch 2.11 does not tag these
)
def pointwise(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel()}


@rule("relu")
def relu(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel(), "relu_flops": out.numel()}


@rule("sigmoid")
def sigmoid(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel(), "sigmoid_flops": 4 * out.numel()}


@rule("silu glu")
def sigmoid_and_product(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": 2 * out.numel(), "sigmoid_flops": 4 * out.numel()}


@rule("addcmul addcdiv")
def two_steps(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": 2 * out.numel()}


@rule("native_dropout")
def masked_and_scaled(out: Tensor, _x: Any, _rate: float, is_training: bool | None) -> Fields:
    return {} if is_training is False else {"elementwise": 2 * out.numel()}


@rule("linalg_cross")
def cross_product(out: Tensor, *_: Any) -> Fields:
    """Two products and their difference."""
    return {"elementwise": 3 * out.numel()}
