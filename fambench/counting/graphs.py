"""Modules that run a stored graph: scripted, traced and exported ones."""

from typing import Any

import torch
from torch import nn

from fambench.counting.operators import arguments_of


def is_scripted(module: nn.Module) -> bool:
    """Traced modules are scripted too. TorchScript is deprecated, so its class may be gone."""
    return isinstance(module, getattr(torch.jit, "ScriptModule", ()))


def is_graph(module: nn.Module) -> bool:
    return is_scripted(module) or isinstance(getattr(module, "graph", None), torch.fx.Graph)


def is_frozen(module: nn.Module) -> bool:
    """`torch.jit.freeze` folds the weights and the mode into the graph."""
    return is_scripted(module) and not hasattr(module, "training")


def is_training_call(operator: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether it drops values, or updates running statistics."""
    given = arguments_of(operator, args, kwargs)
    is_training = given.get("train") or given.get("training")
    return bool(is_training and (given.get("p") or given.get("running_mean") is not None))


def script_attributes(module: nn.Module) -> dict[str, Any]:
    """A scripted module keeps these outside Python. Its children are left out."""
    contents = torch._C._jit_debug_module_iterators(module._c)  # type: ignore[attr-defined]
    attributes = contents["named_attributes"]
    return {name: value for name, value in attributes if name not in module._modules}
