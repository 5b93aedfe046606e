"""Choosing how a module runs."""

from copy import deepcopy
from typing import TypeVar, get_args

import torch
from torch import nn

from fambench.errors import unknown_name
from fambench.records.base import Backend

Module = TypeVar("Module", bound=nn.Module)

# A network's sites, in training and in inference, each need their own compiled graph.
MAX_GRAPHS = 1024


def use_backend(module: Module, backend: str) -> Module:
    """A new module that shares `module`'s parameters and buffers, and has the same state_dict."""
    if backend not in get_args(Backend):
        raise unknown_name("backend", backend, get_args(Backend))
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    twin = deepcopy(module, shared)
    for part in twin.modules():
        if _is_tuned(part):
            part.__class__ = type(part).__mro__[1]
        if isinstance(vars(part).get("forward"), _CompiledForward):
            del part.forward
    if backend == "tuned":
        from fambench.backends.tuned import tune  # Numba takes a while to import

        for part in twin.modules():
            tune(part)
    elif backend == "compiled":
        twin.forward = _CompiledForward(twin)
    return twin


def is_plain(module: nn.Module) -> bool:
    return not any(
        _is_tuned(part) or isinstance(part.forward, _CompiledForward) for part in module.modules()
    )


def _is_tuned(module: nn.Module) -> bool:
    return type(module).__module__ == "fambench.backends.tuned"


class _CompiledForward:
    """Stands in for `forward`, so that the module keeps its class, its keys and its signature."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.__wrapped__ = module.forward
        self.compiled = torch.compile(type(module).forward, dynamic=False)

    def __call__(self, *args: object, **kwargs: object) -> object:
        # Past these limits torch would run uncompiled, and the time would be mislabelled.
        config = torch._dynamo.config
        limits = config.recompile_limit, config.accumulated_recompile_limit
        config.recompile_limit = config.accumulated_recompile_limit = MAX_GRAPHS
        try:
            return self.compiled(self.module, *args, **kwargs)
        finally:
            config.recompile_limit, config.accumulated_recompile_limit = limits
