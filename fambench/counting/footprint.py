"""The memory that a forward pass would need, found without allocating it."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import HigherOrderOperator

from fambench.counting.borrowing import StandIn, borrowed, shape_lazy_weights, shape_only
from fambench.counting.operators import name_of, tensors_in
from fambench.counting.shapes import ShapeMode
from fambench.counting.written_out import WRITTEN_OUT

LARGE_ELEMENTS = 4096


class Footprint(ShapeMode):
    def __init__(self) -> None:
        super().__init__()
        self.peak_bytes = 0
        self.heavy_operators: set[Any] = set()
        self._held_bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, HigherOrderOperator):
            if name_of(func) not in WRITTEN_OUT:
                return func(*args, **(kwargs or {}))
            with self:
                return WRITTEN_OUT[name_of(func)](*args, **(kwargs or {}))
        result = self.call(func, args, kwargs or {})
        inputs, outputs = list(tensors_in(args)), list(tensors_in(result))
        if inputs and not func.is_view and is_heavy(*inputs, *outputs):
            self.heavy_operators.add(func)
        held = [tensor.untyped_storage() for tensor in inputs]
        for storage in (tensor.untyped_storage() for tensor in outputs):
            if not any(storage is other for other in held):
                self._hold(storage.nbytes())
                weakref.finalize(storage, self._hold, -storage.nbytes())
        return result

    def _hold(self, change: int) -> None:
        self._held_bytes += change
        self.peak_bytes = max(self.peak_bytes, self._held_bytes)


def is_heavy(*values: object) -> bool:
    return any(isinstance(value, Tensor) and value.numel() >= LARGE_ELEMENTS for value in values)


def footprint_of(
    module: nn.Module, inputs: Sequence[Tensor], stand_in: StandIn = shape_only
) -> Footprint:
    with borrowed(module, inputs, stand_in) as stand_ins:
        shape_lazy_weights(module, *stand_ins)
        with torch.no_grad(), Footprint() as footprint:
            module(*stand_ins)
    return footprint
