"""The tuned forms, by primitive and device.

A form takes the module and the arguments of its `forward`, of which the first is a 4-D map. It
returns None to leave the call to the plain `forward`, which remains the definition. A subclass may
compute something else, so it has only the forms that are registered for it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Form = Callable[..., Any]
FORMS: dict[type[nn.Module], dict[str, Form]] = {}


def form(primitive: type[nn.Module], device: str) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        FORMS.setdefault(primitive, {})[device] = function
        return function

    return register


def is_transformed() -> bool:
    """Kernels read memory directly, which neither torch.jit.trace nor torch.func would hear of."""
    return torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
