"""Running a user's module without leaving a mark on it."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_map_only

from fambench.errors import InputError

StandIn = Callable[[Tensor], Tensor]
Inputs = TypeVar("Inputs")


def shape_only(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, device="meta")


def real_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


@contextmanager
def borrowed(module: nn.Module, inputs: Inputs, stand_in: StandIn) -> Iterator[Inputs]:
    """Put `module` in eval mode with a stand-in for each tensor, and yield those of the inputs.

    Whatever is done meanwhile to its attributes, hooks, buffers or the random state is undone.
    """
    if any(map(is_lazy, [*module.parameters(), *module.buffers()])):
        raise InputError("This module has lazy weights. Call it once, so that they get a shape.")
    stand_ins: dict[int, Tensor] = {}

    def replace(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if id(value) not in stand_ins:
            tensor = stand_in(value)
            is_weight = isinstance(value, nn.Parameter)
            stand_ins[id(value)] = (
                nn.Parameter(tensor, requires_grad=False) if is_weight else tensor
            )
        return stand_ins[id(value)]

    states = [(part, dict(vars(part))) for part in module.modules()]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        for part, state in states:
            vars(part).update(
                (name, copy(value) if isinstance(value, dict | list | set) else replace(value))
                for name, value in state.items()
            )
            for table in (part._parameters, part._buffers):
                table.update({name: replace(tensor) for name, tensor in table.items()})
        module.eval()
        with torch.random.fork_rng(gpus):
            yield tree_map_only(Tensor, replace, inputs)
    finally:
        for part, state in states:
            vars(part).clear()
            vars(part).update(state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
