"""Switching modules to the tuned backend."""

from typing import Any

import torch
from torch import Tensor, nn

from fambench.backends.devices import FORMS
from fambench.backends.forwards import StandIn, has_own_forward, package_of
from fambench.backends.parts import is_map_convolution
from fambench.backends.rewrites.table import REWRITES
from fambench.backends.rewrites.watching import RewritingForward, is_watched, unwatched
from fambench.backends.table import is_transformed

# A layer of torch's is watched by its caller, but these may stand in a bare Sequential.
ADAPTIVE_MAX_POOLS = (nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d, nn.AdaptiveMaxPool3d)


class TunedForward(StandIn):
    """Where a form gives way, this call is all that `tuned` adds, so it is kept short."""

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        if torch._C._len_torch_function_stack() and is_watched():
            return unwatched(self, *args, **kwargs)
        features = args[0] if args else None
        if type(features) is Tensor and features.ndim == 4 and not is_transformed():
            forms = FORMS.get(type(self.module))
            form = forms and forms.get("cpu" if features.is_cpu else features.device.type)
            result = form(self.module, *args, **kwargs) if form else None
            if result is not None:
                self.has_departed = True
                return result
        return self.__wrapped__(*args, **kwargs)


def tune(module: nn.Module) -> None:
    """Modules with a form take it. Those that someone else wrote are watched for slow spellings."""
    for part in module.modules():
        if has_own_forward(part):
            continue
        if _has_form(part):
            part.forward = TunedForward(part)
        elif package_of(part) not in ("torch", "fambench") or type(part) in ADAPTIVE_MAX_POOLS:
            part.forward = RewritingForward(part, REWRITES, as_advised=False)


def _has_form(module: nn.Module) -> bool:
    return is_map_convolution(module) if type(module) is nn.Conv2d else type(module) in FORMS
