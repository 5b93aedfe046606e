"""Counts, times and trains attention blocks, and says whether they are worth their cost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fambench.api import load as load
    from fambench.api import run as run
    from fambench.attention.cbam import CBAM as CBAM
    from fambench.attention.fam import FAM as FAM
    from fambench.attention.se import SE as SE
    from fambench.attention.spec import BlockSpec as BlockSpec
    from fambench.backends.switch import use_backend as use_backend
    from fambench.counting.count import count_ops as count_ops
    from fambench.counting.user_rules import register_rule as register_rule
    from fambench.data.lung_ct.prior import shape_prior as shape_prior
    from fambench.errors import InputError as InputError
    from fambench.networks.attach import attach as attach
    from fambench.networks.build import build_network as build_network
    from fambench.timing.sampling import time_calls as time_calls

# Exports are lazy so that reports and --help never pay for importing torch.
_EXPORTS = {
    "BlockSpec": "attention.spec",
    "CBAM": "attention.cbam",
    "FAM": "attention.fam",
    "InputError": "errors",
    "SE": "attention.se",
    "attach": "networks.attach",
    "build_network": "networks.build",
    "count_ops": "counting.count",
    "load": "api",
    "register_rule": "counting.user_rules",
    "run": "api",
    "shape_prior": "data.lung_ct.prior",
    "time_calls": "timing.sampling",
    "use_backend": "backends.switch",
}
__all__ = list(_EXPORTS)
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'fambench' has no attribute {name!r}")
    return getattr(import_module(f"fambench.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
