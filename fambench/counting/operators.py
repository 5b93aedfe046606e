"""An operator's name, arguments and tensors, in the form that the rules take."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._ops import HigherOrderOperator

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@cache
def name_of(operator: Any) -> str:
    """One name for all overloads, in place or not: `add`, or `torchvision::nms`."""
    if isinstance(operator, HigherOrderOperator):
        return f"higher_order::{operator.name()}"
    name = operator.overloadpacket.__name__
    if not name.endswith("__"):
        name = name.removesuffix("_")
    return name if operator.namespace == "aten" else f"{operator.namespace}::{name}"


def arguments_of(operator: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """All of them, in the schema's order, however the call gave them. `out=` is left out."""
    defaults = _defaults(operator)
    given = dict(zip(defaults, args, strict=False)) | kwargs
    return {name: given.get(name, default) for name, default in defaults.items()}


@cache
def _defaults(operator: Any) -> dict[str, Any]:
    return {each.name: each.default_value for each in operator._schema.arguments if not each.is_out}


def overloads_of(name: str) -> list[Any]:
    """Empty if torch has no operator of this name."""
    namespace, _, short_name = name.rpartition("::")
    packet = getattr(getattr(torch.ops, namespace or "aten"), short_name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    return [getattr(packet, overload) for overload in packet.overloads()]


@cache
def is_composite(operator: Any) -> bool:
    """Whether torch defines it by other operators. TorchScript's own operators have no kernels."""
    name = operator.name()
    has_kernels = torch._C._dispatch_has_kernel(name)
    return has_kernels and torch._C._dispatch_has_kernel_for_dispatch_key(name, COMPOSITE)


def run_in_parts(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As eager mode does. `decompose` prefers versions made for tracing, which add copies."""
    return operator._op_dk(COMPOSITE, *args, **kwargs)


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
