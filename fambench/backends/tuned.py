"""Switching modules to the tuned backend."""

from typing import Any

from torch import nn

from fambench.backends.devices import FORMS
from fambench.backends.forwards import StandIn, has_own_forward, package_of
from fambench.backends.parts import is_map_convolution
from fambench.backends.rewrites.table import REWRITES
from fambench.backends.rewrites.watching import RewritingForward, unwatched
from fambench.backends.table import is_ordinary_map

# A layer of torch's is watched by its caller, but these may stand in a bare Sequential.
ADAPTIVE_MAX_POOLS = (nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d, nn.AdaptiveMaxPool3d)


class TunedForward(StandIn):
    def __call__(self, *args: Any, **kwargs: Any) -> object:
        result = unwatched(self._try_form, args, kwargs)
        if result is None:
            return self.__wrapped__(*args, **kwargs)
        self.has_departed = True
        return result

    def _try_form(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        if not args or not is_ordinary_map(args[0]):
            return None
        form = FORMS.get(type(self.module), {}).get(args[0].device.type)
        return None if form is None else form(self.module, *args, **kwargs)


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
