"""Switching modules to the tuned backend."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from fambench.backends.forwards import StandIn, has_own_forward
from fambench.backends.parts import is_map_convolution
from fambench.backends.table import FORMS, is_ordinary_map

# Each of these modules registers its device's forms.
import_module("fambench.backends.cpu.forms")
if torch.cuda.device_count() and find_spec("triton"):
    import_module("fambench.backends.cuda.forms")


class TunedForward(StandIn):
    def __call__(self, *args: Any, **kwargs: Any) -> object:
        if args and is_ordinary_map(args[0]):
            form = FORMS.get(type(self.module), {}).get(args[0].device.type)
            result = None if form is None else form(self.module, *args, **kwargs)
            if result is not None:
                self.has_departed = True
                return result
        return self.__wrapped__(*args, **kwargs)


def tune(module: nn.Module) -> None:
    for part in module.modules():
        if _has_form(part) and not has_own_forward(part):
            part.forward = TunedForward(part)


def _has_form(module: nn.Module) -> bool:
    return is_map_convolution(module) if type(module) is nn.Conv2d else type(module) in FORMS
