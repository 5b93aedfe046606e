"""Choosing how a module runs."""

from typing import get_args

from torch import nn

from fambench.backends.forwards import CompiledForward, Module, StandIn, plain_twin
from fambench.errors import unknown_name
from fambench.records.base import Backend


def use_backend(module: Module, backend: str) -> Module:
    """Choose how a block or a network runs, leaving `module` itself as it is.

    Args:
        module: A block, or a network that holds blocks.
        backend: "plain" runs it as written, "compiled" through `torch.compile`, and "tuned" with
            fambench's own kernels where they apply.

    Returns:
        A new module that shares `module`'s parameters and buffers, and has the same state_dict.

    Example:
        >>> import torch
        >>> from fambench import CBAM
        >>> use_backend(CBAM(16), "tuned")(torch.rand(1, 16, 32, 32)).shape
        torch.Size([1, 16, 32, 32])
    """
    if backend not in get_args(Backend):
        raise unknown_name("backend", backend, get_args(Backend))
    twin = plain_twin(module)
    if backend == "tuned":
        from fambench.backends.tuned import tune  # Numba and Triton take a while to import

        tune(twin)
    elif backend == "compiled":
        twin.forward = CompiledForward(twin)
    return twin


def is_plain(module: nn.Module) -> bool:
    """Whether every call is sure to run as written. If not, `ran_plain` says what the calls did."""
    return not _stand_ins(module)


def ran_plain(module: nn.Module) -> bool:
    """Whether every call so far has run as written, because nothing faster applied to it."""
    return not any(stand_in.has_departed for stand_in in _stand_ins(module))


def _stand_ins(module: nn.Module) -> list[StandIn]:
    forwards: list[object] = [vars(part).get("forward") for part in module.modules()]
    return [forward for forward in forwards if isinstance(forward, StandIn)]
