"""Softmax and the norms. Names with `native` are what a decomposed, exported graph calls."""

from typing import Any

from torch import Tensor

from fambench.counting.rules.table import Fields, rule


@rule("softmax log_softmax _softmax _log_softmax _safe_softmax")
def softmax(out: Tensor, *_: Any) -> Fields:
    """A maximum and a sum; a subtraction, an exponential and a division."""
    return {"elementwise": 3 * out.numel(), "reduced": 2 * out.numel()}


def _standardise(out: Tensor, *affine: Tensor | None) -> Fields:
    """A mean and a variance; a subtraction, a division, and a step for each affine term."""
    steps = 2 + sum(term is not None for term in affine)
    return {"elementwise": steps * out.numel(), "reduced": 2 * out.numel()}


@rule("_native_batch_norm_legit_no_training _batch_norm_no_update")
def norm_by_stored_statistics(out: Tensor, *_: Any) -> Fields:
    """Stored statistics fold into one scale and one shift."""
    return {"elementwise": 2 * out.numel(), "paper_rule_macs": 2 * out.numel()}


@rule(
    "batch_norm instance_norm native_batch_norm",
    "_native_batch_norm_legit _native_batch_norm_legit_functional",
)
def running_norm(out: Tensor, _x: Any, weight: Any, bias: Any, *rest: Any) -> Fields:
    # One overload has no arguments for the stored statistics before this flag.
    from_input = next(value for value in rest if isinstance(value, bool))
    if from_input:
        return _standardise(out, weight, bias) | {"paper_rule_macs": 2 * out.numel()}
    return norm_by_stored_statistics(out)


@rule("layer_norm group_norm native_layer_norm")
def input_norm(out: Tensor, _x: Any, _extent: Any, weight: Any, bias: Any, *_: Any) -> Fields:
    return _standardise(out, weight, bias)


@rule("native_group_norm")
def native_group_norm(out: Tensor, _x: Any, weight: Any, bias: Any, *_: Any) -> Fields:
    return _standardise(out, weight, bias)


@rule("rms_norm _fused_rms_norm")
def rms_norm(out: Tensor, _x: Any, _extent: Any, weight: Any, *_: Any) -> Fields:
    steps = 2 if weight is None else 3
    return {"elementwise": steps * out.numel(), "reduced": out.numel()}


@rule("_weight_norm _weight_norm_interface renorm")
def rescaled_by_norm(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel(), "reduced": out.numel()}
