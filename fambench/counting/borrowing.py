"""Running a user's module without leaving a mark on it."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from fambench.counting.graphs import is_graph, is_scripted, script_attributes
from fambench.loading.randomness import random_state_kept

StandIn = Callable[[Tensor], Tensor]
Replace = Callable[[Any], Any]
Inputs = TypeVar("Inputs")
FLEX_ATTENTION = "torch.nn.attention.flex_attention"


def shape_only(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, device="meta")


def real_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


@contextmanager
def borrowed(module: nn.Module, inputs: Inputs, stand_in: StandIn) -> Iterator[Inputs]:
    """Put `module` in eval mode with a stand-in for each tensor, and yield those of the inputs.

    Whatever is done meanwhile to its attributes, hooks, buffers or the random state is undone.
    It runs uncompiled and in this thread, so that all its operators can be seen.
    """
    replace = replacing(stand_in)
    with ExitStack() as undo:
        _run_eagerly(undo)
        undo.enter_context(random_state_kept())
        for part in list(module.modules()):
            if is_scripted(part):
                _borrow_scripted(part, replace, undo)
            else:
                _borrow(part, replace, undo)
        module.eval()
        yield tree_map_only(Tensor, replace, inputs)


def shape_lazy_weights(module: nn.Module, /, *inputs: Any, **keywords: Any) -> None:
    """For a borrowed module. Afterwards its lazy layers are ordinary ones, until it is returned."""
    if any(map(is_lazy, [*module.parameters(), *module.buffers()])):
        with torch.no_grad():
            module(*inputs, **keywords)


def replacing(stand_in: StandIn) -> Replace:
    """A tensor that is shared has one stand-in, which is shared in the same way."""
    pairs: dict[int, tuple[Tensor, Tensor]] = {}  # the original is held, so its id is not reused

    def stand_in_for(tensor: Tensor) -> Tensor:
        if is_lazy(tensor):
            lazy: Any = type(tensor)
            device = stand_in(torch.empty(0, device=tensor.device)).device
            return lazy(requires_grad=False, device=device, dtype=tensor.dtype)
        if isinstance(tensor, nn.Parameter):
            return nn.Parameter(stand_in(tensor), requires_grad=False)
        return stand_in(tensor)

    def replace(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if id(value) not in pairs:
            pairs[id(value)] = value, stand_in_for(value)
        return pairs[id(value)][1]

    return replace


def _borrow(part: nn.Module, replace: Replace, undo: ExitStack) -> None:
    attributes = _borrow_attributes(part, replace, undo)
    for table in (part._parameters, part._buffers):
        table.update({name: replace(tensor) for name, tensor in table.items()})
    if is_graph(part):  # an exported module has versions of these that only raise an error
        attributes.pop("train", None)
        attributes.pop("eval", None)
    if isinstance(part, nn.DataParallel | DistributedDataParallel):
        attributes["forward"] = part.module.__call__  # no other thread or rank takes part
    if isinstance(part, LazyModuleMixin):
        _borrow_lazy(part, undo)


def _borrow_attributes(part: nn.Module, replace: Replace, undo: ExitStack) -> dict[str, Any]:
    attributes, before = vars(part), dict(vars(part))
    undo.callback(_restore, attributes, before)
    for name, value in before.items():
        if type(value) is OrderedDict:  # each module has a dozen, and `copy` is slow on them
            attributes[name] = value.copy()
        elif isinstance(value, dict | list | set):
            attributes[name] = copy(value)
        else:
            attributes[name] = replace(value)
    return attributes


def _restore(attributes: dict[str, Any], before: dict[str, Any]) -> None:
    attributes.clear()
    attributes.update(before)


def _borrow_lazy(part: Any, undo: ExitStack) -> None:
    """On its first call it changes class, and removes two hooks through their handles."""
    undo.callback(setattr, part, "__class__", type(part))
    if hasattr(part, "_initialize_hook"):
        # The handles must reach our copies of the tables of hooks, and not the user's tables.
        for handle, hooks in (
            ("_initialize_hook", part._forward_pre_hooks),
            ("_load_hook", part._load_state_dict_pre_hooks),
        ):
            ours = RemovableHandle(hooks)
            ours.id = getattr(part, handle).id
            setattr(part, handle, ours)


def _borrow_scripted(part: Any, replace: Replace, undo: ExitStack) -> None:
    undo.enter_context(torch.jit.optimized_execution(False))  # no fused kernels
    _borrow_attributes(part, replace, undo)
    if "_actual_script_module" in vars(part):  # a traced module only wraps this one
        _borrow_attributes(part._actual_script_module, replace, undo)
    for name, value in script_attributes(part).items():
        undo.callback(part._c.setattr, name, value)
        part._c.setattr(name, replace(value))


def _run_eagerly(undo: ExitStack) -> None:
    """Each of these takes a second to import, and nothing can have used one that is not loaded."""
    if FLEX_ATTENTION in sys.modules:  # it refuses the meta device, though it needs no values
        undo.enter_context(patch(f"{FLEX_ATTENTION}._validate_device", lambda *_: None))
    if FLEX_ATTENTION in sys.modules or "torch._dynamo" in sys.modules:
        undo.enter_context(torch.compiler.set_stance("force_eager"))
