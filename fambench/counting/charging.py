"""Finding an operator's rule, and applying it to one call that has run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import torch
from torch import Tensor

from fambench.counting.operators import (
    arguments_of,
    is_composite,
    name_of,
    overloads_of,
    tensors_in,
)
from fambench.counting.rules.complex_numbers import in_real_numbers
from fambench.counting.rules.copies import NO_WORK, no_arithmetic
from fambench.counting.rules.pointwise import pointwise
from fambench.counting.rules.reasons import SPARSE_OR_NESTED, reason_for
from fambench.counting.rules.reductions import rule_for_reduction
from fambench.counting.rules.table import RULES, Fields, Rule
from fambench.counting.written_out import WRITTEN_OUT


@dataclass(frozen=True)
class Charge:
    fields: Fields
    # Set where the arithmetic is missing from `fields`, which then holds only the bytes moved.
    why_unknown: str | None = None


@cache
def does_no_work(operator: Any) -> bool:
    return operator.is_view or name_of(operator) in NO_WORK or _has_tag(operator, "inplace_view")


@cache
def rule_for(operator: Any) -> Rule | None:
    """The table's rule, or else the one that torch's tags imply."""
    name = name_of(operator)
    if name in RULES:
        return RULES[name]
    # torch leaves the tags off many in-place and `out=` overloads, so their siblings are asked.
    for overload in (operator, *overloads_of(name)):
        if _has_tag(overload, "reduction"):
            return rule_for_reduction(name)
        if _has_tag(overload, "pointwise"):
            return pointwise
        if _has_tag(overload, "view_copy"):
            return no_arithmetic
    return None


def is_counted(operator: Any) -> bool:
    """Whether it has a rule, needs none, or is counted by its parts."""
    has_parts = is_composite(operator) or name_of(operator) in WRITTEN_OUT
    return has_parts or does_no_work(operator) or rule_for(operator) is not None


def charge_for(
    operator: Any, args: Any, kwargs: dict[str, Any], result: Any, user_rule: Rule | None = None
) -> Charge:
    name, arguments = name_of(operator), list(arguments_of(operator, args, kwargs).values())
    inputs, outputs = list(tensors_in(arguments)), list(tensors_in(result))
    if isinstance(result, tuple) and user_rule is None:
        outputs = outputs[:1]  # the others are indices and saved statistics
    moved = {"bytes_moved": bytes_moved(inputs, outputs)}
    if user_rule is not None:
        fields = user_rule(result, *arguments)
    elif not all(map(_is_dense, inputs + outputs)):
        return Charge(moved, SPARSE_OR_NESTED)
    elif rule := rule_for(operator):
        fields = rule(outputs[0] if outputs else None, *arguments)
        if fields and any(tensor.is_complex() for tensor in inputs + outputs):
            fields = in_real_numbers(fields, name, arguments)
    else:
        fields = None
    return Charge(moved, reason_for(name)) if fields is None else Charge(fields | moved)


def bytes_moved(inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> int:
    """A tensor that is given twice is read once."""
    distinct = {id(tensor): tensor for tensor in inputs}
    return sum(_bytes(tensor) for tensor in (*distinct.values(), *outputs) if _is_dense(tensor))


def _bytes(tensor: Tensor) -> int:
    """An expanded axis is read once, as a broadcast one is."""
    sizes = (size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return prod(sizes) * tensor.element_size()


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def _has_tag(operator: Any, tag: str) -> bool:
    return getattr(torch.Tag, tag) in operator.tags
