"""Standing in for a module's `forward`, so that it keeps its class, its keys and its signature."""

from copy import deepcopy
from typing import TypeVar

import torch
from torch import nn

Module = TypeVar("Module", bound=nn.Module)

# A network's sites, in training and in inference, each need their own compiled graph.
MAX_GRAPHS = 1024


class StandIn:
    has_departed = False  # whether any call has run something other than the plain forward

    def __init__(self, module: nn.Module) -> None:
        self.module, self.__wrapped__ = module, module.forward


def plain_twin(module: Module) -> Module:
    """A copy without stand-ins, which shares the parameters and buffers."""
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    twin = deepcopy(module, shared)
    for part in twin.modules():
        if isinstance(vars(part).get("forward"), StandIn):
            del part.forward
    return twin


def has_own_forward(module: nn.Module) -> bool:
    """Whether someone else has replaced the class's `forward` on this one module."""
    return "forward" in module.__dict__ and not isinstance(module.forward, StandIn)


def package_of(module: nn.Module) -> str:
    """Where its `forward` was written. One that torch scripted or generated has no module."""
    return (getattr(module.forward, "__module__", None) or "torch").partition(".")[0]


class CompiledForward(StandIn):
    has_departed = True

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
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
