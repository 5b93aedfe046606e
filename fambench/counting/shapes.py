"""Running operators on shapes alone, on torch's `meta` device."""

from collections.abc import Hashable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from fambench.counting.operators import name_of, tensors_in
from fambench.counting.rules.recurrent import UNITS

Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]
MAX_REMEMBERED = 100_000
_results: dict[Hashable, list[Layout]] = {}


class ShapeMode(TorchDispatchMode):
    """Most meta kernels are slow Python, and networks repeat themselves, so results are reused."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the wrapper that this asks for takes a second to import

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, args, kwargs or {})

    @staticmethod
    def call(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args = _without_host_floats(args)
        if not (_makes_new_tensors(func) and _on_shapes(args)) or "device" in kwargs:
            return func(*args, **kwargs)
        if name_of(func) in UNITS and func._overloadname == "input":
            return _recurrent_layers(func, *args)
        key = (func, _signature(args), _signature(list(kwargs.items())))
        if key not in _results:
            result = func(*args, **kwargs)
            if len(_results) < MAX_REMEMBERED:
                outputs = [result] if isinstance(result, Tensor) else result
                _results[key] = [(t.shape, t.stride(), t.dtype) for t in outputs]
            return result
        made = [
            torch.empty_strided(shape, strides, dtype=dtype, device="meta")
            for shape, strides, dtype in _results[key]
        ]
        return made[0] if len(made) == 1 else tuple(made)


def _without_host_floats(args: Any) -> Any:
    """A block may make a constant on the CPU in `forward`. Its values decide no shape."""
    if not (args and isinstance(args[0], Tensor) and args[0].is_meta):
        return args
    return tuple(
        torch.empty_like(each, device="meta")
        if isinstance(each, Tensor) and each.is_cpu and each.ndim and each.is_floating_point()
        else each
        for each in args
    )


def _on_shapes(args: Any) -> bool:
    """The values of a real mask or list of lengths among the arguments may decide the shape."""
    starts_on_meta = bool(args) and isinstance(args[0], Tensor) and args[0].is_meta
    return starts_on_meta and all(tensor.is_meta or not tensor.ndim for tensor in tensors_in(args))


def _recurrent_layers(func: Any, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """One step gives the shapes. torch would take every step, and a map has thousands."""
    batch_first = rest[-1]
    time_first = x.transpose(0, 1) if batch_first else x
    one_step, *states = func(time_first[:1], *rest[:-1], False)
    output = one_step.new_empty(len(time_first), *one_step.shape[1:])
    return output.transpose(0, 1) if batch_first else output, *states


@cache
def _makes_new_tensors(func: Any) -> bool:
    if isinstance(func, HigherOrderOperator):
        return False
    returns = func._schema.returns
    fresh = all(str(value.type) == "Tensor" and value.alias_info is None for value in returns)
    return bool(returns) and fresh and not func._schema.is_mutable


def _signature(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return type(value).__name__, value
