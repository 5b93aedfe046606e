"""Watching the torch functions that a module calls, and rewriting the slow ones."""

import sys
from collections.abc import Callable, Collection
from functools import cache
from importlib import import_module
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily

from fambench.backends.forwards import StandIn
from fambench.backends.rewrites.table import REWRITES, Respell, Rewrite, Use
from fambench.backends.table import is_transformed

# Each of these modules registers its respellings.
for _name in ("convolution", "copies", "reductions"):
    import_module(f"{__package__}.{_name}")


@cache
def _by_function(names: tuple[str, ...]) -> dict[Callable[..., Any], tuple[Rewrite, Respell]]:
    return {
        function: (REWRITES[name], respell)
        for name in names
        for function, respell in REWRITES[name].respellings.items()
    }


class Watcher(TorchFunctionMode):
    def __init__(
        self, names: tuple[str, ...], as_advised: bool, note: Callable[[Rewrite, FrameType], None]
    ) -> None:
        self.rewrites, self.as_advised, self.note = _by_function(names), as_advised, note
        self.hooks_at_start = _saved_tensor_hooks()

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in self.rewrites and args and _is_ordinary(args[0]) and not self._is_replayed():
            (rewrite, respell), caller = self.rewrites[function], sys._getframe(1)
            result = respell(Use(function, caller, self.as_advised), *args, **kwargs)
            if result is not None:
                self.note(rewrite, caller)
                return result
        return function(*args, **kwargs)

    def _is_replayed(self) -> bool:
        """A checkpointed function runs again unwatched, and must then save the same tensors."""
        return _saved_tensor_hooks() != self.hooks_at_start


def _saved_tensor_hooks() -> object:
    return torch._C._autograd._top_saved_tensors_default_hooks(True)


def _is_ordinary(x: Any) -> bool:
    return (
        type(x) is Tensor
        and x.layout == torch.strided
        and not x.is_nested
        and not x.is_quantized
        and x.numel() > 0
        and not is_transformed()
    )


def is_watched() -> bool:
    return not torch.compiler.is_compiling() and isinstance(_get_current_function_mode(), Watcher)


def unwatched(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call it out of sight of the enclosing module's watcher, which taxes every torch function."""
    if not is_watched():
        return function(*args, **kwargs)
    with _pop_mode_temporarily():
        return function(*args, **kwargs)


class RewritingForward(StandIn):
    """A kind of call in which nothing was rewritten runs unwatched from then on."""

    def __init__(self, module: nn.Module, names: Collection[str], as_advised: bool) -> None:
        super().__init__(module)
        self.names, self.as_advised = tuple(names), as_advised
        self.plain_kinds: set[object] = set()

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        if torch.compiler.is_compiling() or is_transformed():
            return self.__wrapped__(*args, **kwargs)  # the compiler has rewrites of its own
        return unwatched(self._call, args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        tensors = [x for x in (*args, *kwargs.values()) if type(x) is Tensor and not x.is_nested]
        described = ((x.shape, x.dtype, x.device, x.requires_grad, _order(x)) for x in tensors)
        kind = self.module.training, torch.is_grad_enabled(), *described
        if kind in self.plain_kinds:
            return self.__wrapped__(*args, **kwargs)
        applied = []
        with Watcher(self.names, self.as_advised, lambda rewrite, _: applied.append(rewrite)):
            result = self.__wrapped__(*args, **kwargs)
        if applied:
            self.has_departed = True
        else:
            self.plain_kinds.add(kind)
        return result


def _order(x: Tensor) -> object:
    return x.stride() if x.layout == torch.strided else x.layout
