"""Choosing how a module runs."""

from copy import deepcopy
from typing import Any, TypeVar, get_args

import torch
from torch import nn

from fambench.errors import unknown_name
from fambench.records.base import Backend

Module = TypeVar("Module", bound=nn.Module)

# A network's sites, in training and in inference, each need their own compiled graph.
MAX_GRAPHS = 1024


def use_backend(module: Module, backend: str) -> Module:
    """Choose how a block or a network runs, leaving `module` itself as it is.

    Args:
        module: A block, or a network that holds blocks.
        backend: "plain" runs it as written, "compiled" through `torch.compile`, and "tuned" with
            fambench's own kernels where they apply.

    Returns:
        A new module that shares `module`'s parameters and buffers, and has the same state_dict.

    Example:
        >>> from fambench import CBAM
        >>> use_backend(CBAM(16), "tuned")(torch.rand(1, 16, 32, 32)).shape
        torch.Size([1, 16, 32, 32])
    """
    if backend not in get_args(Backend):
        raise unknown_name("backend", backend, get_args(Backend))
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    twin = deepcopy(module, shared)
    for part in twin.modules():
        if isinstance(part.forward, _Forward):
            del part.forward
    if backend == "tuned":
        from fambench.backends.tuned import FORMS, has_form  # Numba takes a while to import

        for part in filter(has_form, twin.modules()):
            part.forward = _TunedForward(part, FORMS[type(part)])
    elif backend == "compiled":
        twin.forward = _CompiledForward(twin)
    return twin


def is_plain(module: nn.Module) -> bool:
    return not any(isinstance(part.forward, _Forward) for part in module.modules())


class _Forward:
    """Stands in for `forward`, so that the module keeps its class, its keys and its signature."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.__wrapped__ = module, module.forward


class _TunedForward(_Forward):
    def __init__(self, module: nn.Module, forms: dict[str, Any]) -> None:
        super().__init__(module)
        self.forms = forms

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        form = self.forms.get(args[0].device.type) if args and args[0].ndim == 4 else None
        result = form(self.module, *args, **kwargs) if form else None
        return self.__wrapped__(*args, **kwargs) if result is None else result


class _CompiledForward(_Forward):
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
