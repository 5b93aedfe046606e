"""A block as the user names it: where it comes from, its options and its display name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from torch import nn

from fambench.errors import unknown_name

BUILT_IN = {
    "se": "se:SE",
    "cbam": "cbam:CBAM",
    "fam": "fam:FAM",
    "fam-released": "fam:ReleasedFAM",
}
NARROWED_MIN_HIDDEN = 4


@dataclass(frozen=True)
class BlockSpec:
    name: str
    source: str | Callable[..., nn.Module]
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, spec: "str | Callable[..., nn.Module] | BlockSpec") -> "BlockSpec":
        if isinstance(spec, BlockSpec):
            return spec
        if callable(spec):
            return cls(spec.__name__, spec)
        name = {"senet": "se"}.get(spec.lower(), spec.lower())
        if name != "none" and name not in BUILT_IN:
            raise unknown_name("attention block", spec, ["none", *BUILT_IN])
        return cls(name, name)

    @property
    def is_none(self) -> bool:
        return self.source == "none"

    def build(self, channels: int, narrowed: bool = False) -> nn.Module:
        if callable(self.source):
            return self.source(channels, **self.options)
        if self.is_none:
            return nn.Identity()
        module, name = BUILT_IN[self.source].split(":")
        factory = getattr(import_module(f"fambench.attention.{module}"), name)
        defaults = {"min_hidden": NARROWED_MIN_HIDDEN} if narrowed else {}
        return factory(channels, **defaults | self.options)
