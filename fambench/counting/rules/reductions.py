"""Reductions and pooling. Most reductions have no entry: torch tags them as such."""

from math import prod
from typing import Any

from torch import Tensor

from fambench.counting.rules.table import Fields, Rule, rule

POOLING_REDUCTIONS = {"sum", "amax", "amin", "max", "min"}


def rule_for_reduction(name: str) -> Rule:
    if name == "mean":
        return mean
    return pooling if name in POOLING_REDUCTIONS else reduction


@rule("cumsum cumprod cummax cummin logcumsumexp _is_all_true _is_any_true _aminmax hash_tensor")
def reduction(_out: Any, x: Tensor, *_: Any) -> Fields:
    return {"reduced": x.numel()}


@rule("trace")
def diagonal_sum(_out: Tensor, x: Tensor) -> Fields:
    return {"reduced": min(x.shape)}


@rule("equal allclose")
def all_alike(_out: Any, x: Tensor, *_: Any) -> Fields:
    return {"elementwise": x.numel(), "reduced": x.numel()}


def pooling(_out: Tensor, x: Tensor, *_: Any) -> Fields:
    return {"reduced": x.numel(), "pooling_flops": x.numel()}


def mean(out: Tensor, x: Tensor, dims: Any, *_: Any) -> Fields:
    """The paper's rule charges a mean over the map, as adaptive pooling, and no other mean."""
    names_axes = isinstance(dims, list | tuple) and len(dims) > 0
    if names_axes and x.ndim > 2 and all(dim % x.ndim > 1 for dim in dims):
        return pooling(out, x) | {"paper_rule_macs": x.numel() + out.numel()}
    return pooling(out, x)


def _register_pools(dims: int) -> None:
    @rule(f"adaptive_max_pool{dims}d")
    def adaptive(out: Tensor, x: Tensor, *_: Any) -> Fields:
        reads = prod(out.shape[:-dims])
        for before, after in zip(x.shape[-dims:], out.shape[-dims:], strict=True):
            reads *= sum(-(-(i + 1) * before // after) - i * before // after for i in range(after))
        return {"reduced": reads, "pooling_flops": x.numel()}

    @rule(f"adaptive_avg_pool{dims}d")
    def adaptive_mean(out: Tensor, x: Tensor, *_: Any) -> Fields:
        sides = zip(x.shape[-dims:], out.shape[-dims:], strict=True)
        window = prod(before // max(after, 1) for before, after in sides)
        return adaptive(out, x) | {"paper_rule_macs": (window + 1) * out.numel()}

    @rule(f"max_pool{dims}d max_pool{dims}d_with_indices")
    def windowed(out: Tensor, x: Tensor, kernel: list[int], *_: Any) -> Fields:
        area = prod(kernel) if len(kernel) == dims else kernel[0] ** dims
        return {"reduced": out.numel() * area, "pooling_flops": x.numel()}

    @rule(f"avg_pool{dims}d")
    def windowed_mean(out: Tensor, x: Tensor, kernel: list[int], *_: Any) -> Fields:
        fields = windowed(out, x, kernel)
        is_global = prod(out.shape[-dims:]) == 1 and fields["reduced"] == x.numel()
        return adaptive_mean(out, x) if is_global else fields

    if dims > 1:
        rule(f"_adaptive_avg_pool{dims}d")(adaptive_mean)
        rule(f"fractional_max_pool{dims}d")(windowed)


for _dims in (1, 2, 3):
    _register_pools(_dims)
