"""Calling a block's factory: which parameters get the channels, and how widths stay sane."""

import inspect
import re
from collections.abc import Collection
from typing import Any

from torch import nn

from fambench.loading.sources import Factory

NARROWED_MIN_HIDDEN = 4
SAMPLE_CHANNELS = 64
# A parameter with a default is given the channel count only if its name says that it wants it.
CHANNELS = re.compile(
    r"((in|out|input|output|num|n|gate|embed|skip)_?)?"
    r"(c|c1|c2|ch|chs|chans?|channels?|planes|dim|features|feats?|filters)(_?(in|out))?"
    r"|inp|oup|d_model|f_l|f_x",
    re.IGNORECASE,
)
# One without a default is given it, unless its name says that it is something else.
NOT_CHANNELS = re.compile(r"k|k_?size|(kernel|window|reduction|ratio).*|groups|(num_)?heads", re.I)
REDUCTION = re.compile(r"r|rate|.*(reduc|ratio|squeeze).*", re.IGNORECASE)
GATING_CHANNELS = re.compile(r"f_g|(g|gating)_(ch|chans|channels?|dim)", re.IGNORECASE)
GATE_HIDDEN_CHANNELS = re.compile(r"f_int|(int|inter|mid|hidden)_channels?", re.IGNORECASE)


class BlockFactory:
    """`is_skip_gate` settles `gate_channels`, which in CBAM's own code is the features' count."""

    def __init__(self, factory: Factory, options: dict[str, Any], is_skip_gate: bool) -> None:
        self.factory, self.options = factory, options
        self.parameters = dict(inspect.signature(factory).parameters)
        self.gating_parameters = [
            name
            for name in self.parameters
            if GATING_CHANNELS.fullmatch(name) or (is_skip_gate and name == "gate_channels")
        ]

    def __call__(
        self,
        channels: int,
        narrowed: bool = False,
        spatial_dims: int = 2,
        gating_channels: int | None = None,
    ) -> Any:
        options, most = self._options(narrowed), max(1, channels // NARROWED_MIN_HIDDEN)
        if narrowed:
            options |= {name: most for name, value in self._reductions().items() if value > most}
        supplied = self._supplied(channels, spatial_dims, gating_channels)
        return self._construct(channels, supplied | options)

    def resolved_options(self, narrowed: bool) -> dict[str, Any]:
        capped = {
            name: f"min({value}, channels // {NARROWED_MIN_HIDDEN})"
            for name, value in (self._reductions() if narrowed else {}).items()
        }
        return self._defaults() | self._options(narrowed) | capped

    def _construct(self, channels: int, options: dict[str, Any]) -> Any:
        goes_first, named = self._channel_parameters(options)
        first = [channels] if goes_first else []
        return self.factory(*first, **dict.fromkeys(named, channels) | options)

    def _supplied(
        self, channels: int, spatial_dims: int = 2, gating_channels: int | None = None
    ) -> dict[str, Any]:
        """What the site knows, besides the channel count."""
        known = {"spatial_dims": spatial_dims, "batch_first": True}
        supplied = {name: value for name, value in known.items() if name in self.parameters}
        supplied |= dict.fromkeys(self.gating_parameters, gating_channels or channels)
        for name, parameter in self.parameters.items() if self.gating_parameters else ():
            if GATE_HIDDEN_CHANNELS.fullmatch(name) and parameter.default is parameter.empty:
                supplied[name] = max(NARROWED_MIN_HIDDEN, channels // 2)
        return supplied

    def _defaults(self) -> dict[str, Any]:
        supplied = self._supplied(SAMPLE_CHANNELS)
        goes_first, named = self._channel_parameters(supplied | self.options)
        return {
            name: parameter.default
            for name, parameter in list(self.parameters.items())[goes_first:]
            if parameter.default is not parameter.empty and name not in (*named, *supplied)
        }

    def _options(self, narrowed: bool) -> dict[str, Any]:
        """A hidden width of 1 is dead in half of all starts, so narrowed networks ask for more."""
        own = self.parameters.get("min_hidden")
        if narrowed and own and isinstance(own.default, int):
            return {"min_hidden": max(own.default, NARROWED_MIN_HIDDEN)} | self.options
        return dict(self.options)

    def _reductions(self) -> dict[str, int]:
        """Options that divide the channels, in a block that has no `min_hidden` to stop at."""
        options = self._defaults() | self.options
        return {
            name: value
            for name, value in options.items()
            if "min_hidden" not in options
            and type(value) is int
            and REDUCTION.fullmatch(name)
            and self._grows_without(name)
        }

    def _grows_without(self, option: str) -> bool:
        """The name is not enough: a `ratio` may also expand, and a `rate` dilate."""
        options = self._supplied(SAMPLE_CHANNELS) | self.options
        try:
            usual = self._construct(SAMPLE_CHANNELS, options)
            whole = self._construct(SAMPLE_CHANNELS, options | {option: 1})
            return _weight_count(whole) > _weight_count(usual)
        except Exception:
            return False  # its check will say what is wrong, if anything is

    def _channel_parameters(self, taken: Collection[str]) -> tuple[bool, list[str]]:
        """Whether the channel count goes first, and the names that it also goes by."""
        free = [p for name, p in self.parameters.items() if name not in taken]
        if not free or getattr(self.factory, "__init__", None) is nn.Module.__init__:
            return False, []
        first = free[0]
        goes_first = (
            first.name == next(iter(self.parameters))
            and first.kind not in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
            and not NOT_CHANNELS.fullmatch(first.name)
            and (first.default is first.empty or bool(CHANNELS.fullmatch(first.name)))
        )
        others = [p for p in free[goes_first:] if CHANNELS.fullmatch(p.name)]
        required = [p.name for p in others if p.default is p.empty]
        if required or goes_first:
            return goes_first, required
        return False, [p.name for p in others[:1]]


def _weight_count(block: nn.Module) -> int:
    return sum(weight.numel() for weight in block.parameters())
