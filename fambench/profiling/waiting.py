"""Finding, on a CPU, the calls that would make the host wait for a GPU."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from fambench.counting.operators import tensors_in
from fambench.profiling.places import Places
from fambench.records.profile import Wait

# Each hands values to the host, or makes a tensor whose shape depends on values.
CAUSES = {
    "__bool__": "a tensor as a condition",
    "__int__": "int() of a tensor",
    "__index__": "a tensor as a Python index",
    "__float__": "float() of a tensor",
    **{
        name: f"{name}()"
        for name in (
            *("item", "tolist", "cpu", "equal", "allclose"),
            *("nonzero", "argwhere", "masked_select", "unique", "bincount"),
        )
    },
}


class WaitFinder(TorchFunctionMode):
    """Tensors that would stay on the host, such as `torch.rand(1)`, make nobody wait."""

    def __init__(self, places: Places) -> None:
        super().__init__()
        self.places = places
        self.waits: dict[Wait, None] = {}
        self._on_host = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        result = func(*args, **kwargs)
        is_on_host = all(tensor in self._on_host for tensor in tensors_in((args, kwargs)))
        if not is_on_host and (cause := _cause(name, args, kwargs)):
            self.waits[Wait(cause=cause, place=self.places.here())] = None
        is_sent = any(isinstance(value, torch.device) for value in (*args, *kwargs.values()))
        if name == "cpu":
            result = result.view_as(result)  # on a CPU it would be the very same tensor
        if name == "cpu" or (is_on_host and not is_sent):
            self._on_host.update(dict.fromkeys(tensors_in(result)))
        elif is_sent:
            for tensor in tensors_in(result):
                self._on_host.pop(tensor, None)
        return result


def _cause(name: str, args: Any, kwargs: dict[str, Any]) -> str | None:
    if name in ("__getitem__", "__setitem__"):
        has_mask = any(index.dtype == torch.bool for index in tensors_in(args[1]))
        is_fill = name == "__setitem__" and not isinstance(args[2], Tensor)  # as masked_fill
        return "a boolean mask" if has_mask and not is_fill else None
    if name == "where" and len(args) + len(kwargs) == 1:
        return "where() without values"
    return CAUSES.get(name)
