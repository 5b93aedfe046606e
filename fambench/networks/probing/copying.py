"""A copy of a user's model that shares nothing with it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from types import CellType, FunctionType
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

Module = TypeVar("Module", bound=nn.Module)


def copy_of(model: Module, stand_in: Callable[[Tensor], Tensor] | None = None) -> Module:
    """`deepcopy`, which alone refuses results kept from a forward pass, and shares closures.

    With `stand_in`, each tensor is replaced by what that makes of it.
    """
    memo: dict[int, Any] = {}
    closures: list[tuple[CellType, CellType]] = []
    for value in _attributes(model):
        if id(value) in memo:
            continue
        if isinstance(value, Tensor) and not is_lazy(value):
            if stand_in and isinstance(value, nn.Parameter):
                memo[id(value)] = nn.Parameter(stand_in(value), requires_grad=False)
            elif stand_in:
                memo[id(value)] = stand_in(value)
            elif not value.is_leaf:
                memo[id(value)] = value.detach().clone()
        elif isinstance(value, FunctionType) and value.__closure__:
            cells = tuple(CellType() for _ in value.__closure__)
            twin = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, cells)
            twin.__kwdefaults__, twin.__dict__ = value.__kwdefaults__, dict(value.__dict__)
            memo[id(value)] = twin
            closures += zip(value.__closure__, cells, strict=True)
    copied = deepcopy(model, memo)
    for old, new in closures:
        with suppress(ValueError):  # a variable that was never assigned
            new.cell_contents = memo.get(id(old.cell_contents), old.cell_contents)
    return copied


def _attributes(model: nn.Module) -> Iterator[object]:
    """Parameters, buffers and hooks lie one level down, in dictionaries."""
    for part in model.modules():
        for value in vars(part).values():
            if isinstance(value, dict):
                yield from value.values()
            elif isinstance(value, list | tuple):
                yield from value
            else:
                yield value
