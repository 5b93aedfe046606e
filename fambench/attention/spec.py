"""A block as the user names it, and how it is called."""

import inspect
import re
from importlib.metadata import entry_points
from typing import Any, ClassVar

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from fambench.attention.prior_input import call_block, takes_prior
from fambench.errors import InputError, unknown_name
from fambench.loading import sources
from fambench.loading.spec import Spec, shareable_options

ENTRY_POINT_GROUP = "fambench.attention"
NARROWED_MIN_HIDDEN = 4
# A parameter with a default is given the channel count only if its name says that it wants it.
CHANNELS = re.compile(
    r"((in|out|input|output|num|n|gate|embed)_?)?"
    r"(c|c1|c2|ch|chs|chans?|channels?|planes|dim|features|feats?|filters)(_?(in|out))?"
    r"|inp|oup|d_model",
    re.IGNORECASE,
)
# One without a default is given it, unless its name says that it is something else.
NOT_CHANNELS = re.compile(r"k|k_?size|(kernel|window|reduction|ratio).*|groups|(num_)?heads", re.I)
REDUCTION = re.compile(r"r|rate|.*(reduc|ratio|squeeze).*", re.IGNORECASE)


class BlockSpec(Spec):
    kind = "attention block"
    built_in: ClassVar = {"none": "torch.nn:Identity"} | {
        name: f"fambench.attention.{place}"
        for name, place in {
            "se": "se:SE",
            "cbam": "cbam:CBAM",
            "fam": "fam:FAM",
            "fam-released": "fam:ReleasedFAM",
            "eca": "eca:ECA",
            "scse": "scse:SCSE",
            "coordinate": "coordinate:CoordinateAttention",
            "simam": "simam:SimAM",
            "global-context": "global_context:GlobalContext",
            "triplet": "triplet:TripletAttention",
            "selective-kernel": "selective_kernel:SelectiveKernel",
            "non-local": "non_local:NonLocal",
            "criss-cross": "criss_cross:CrissCross",
            "dual": "dual:DualAttention",
        }.items()
    }

    @classmethod
    def known_names(cls) -> list[str]:
        return [*cls.built_in, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]

    @property
    def is_none(self) -> bool:
        return self.source == "none"

    def load(self, source: str) -> sources.Factory:
        if source.startswith("timm:"):
            return _timm_block(source.removeprefix("timm:"))
        if ":" not in source:
            source = entry_points(group=ENTRY_POINT_GROUP)[source].value
        return sources.load(source)

    def build(self, channels: int, narrowed: bool = False) -> nn.Module:
        options, most = self._options(narrowed), max(1, channels // NARROWED_MIN_HIDDEN)
        if narrowed:
            options |= {name: most for name, value in self._reductions().items() if value > most}
        block = self._construct(channels, options)
        if not isinstance(block, nn.Module):
            raise InputError(f"{self.name} returned {type(block).__name__}, not an nn.Module.")
        if any(map(is_lazy, [*block.parameters(), *block.buffers()])):
            features, prior = torch.zeros(2, channels, 32, 32), torch.zeros(2, 1, 32, 32)
            with torch.no_grad():
                call_block(block.eval(), features, prior if takes_prior(block) else None)
            block.train()
        return block

    def resolved_options(self, narrowed: bool = False) -> dict[str, Any]:
        """Every option that the block is built with, its defaults included."""
        capped = {
            name: f"min({value}, channels // {NARROWED_MIN_HIDDEN})"
            for name, value in (self._reductions() if narrowed else {}).items()
        }
        return shareable_options(self._defaults() | self._options(narrowed) | capped)

    def _construct(self, channels: int, options: dict[str, Any]) -> nn.Module:
        positional, named = self._channel_parameters()
        return self.factory(*[channels] * positional, **dict.fromkeys(named, channels) | options)

    def _defaults(self) -> dict[str, Any]:
        positional, named = self._channel_parameters()
        return {
            name: parameter.default
            for name, parameter in list(self.parameters().items())[positional:]
            if parameter.default is not parameter.empty and name not in named
        }

    def _options(self, narrowed: bool) -> dict[str, Any]:
        """A hidden width of 1 is dead in half of all starts, so narrowed networks ask for more."""
        own = self.parameters().get("min_hidden") if narrowed else None
        own = own if own and isinstance(own.default, int) else None
        return ({"min_hidden": max(own.default, NARROWED_MIN_HIDDEN)} if own else {}) | self.options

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
        try:
            usual, whole = (self._construct(64, self.options | each) for each in ({}, {option: 1}))
            return _weight_count(whole) > _weight_count(usual)
        except Exception:
            return False  # its check will say what is wrong, if anything is

    def _channel_parameters(self) -> tuple[bool, list[str]]:
        """Whether the channel count goes first, and the names that it also goes by."""
        free = [p for name, p in self.parameters().items() if name not in self.options]
        if not free or getattr(self.factory, "__init__", None) is nn.Module.__init__:
            return False, []
        first = free[0]
        goes_first = (
            first.name == next(iter(self.parameters()))
            and first.kind not in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
            and not NOT_CHANNELS.fullmatch(first.name)
            and (first.default is first.empty or bool(CHANNELS.fullmatch(first.name)))
        )
        others = [p for p in free[goes_first:] if CHANNELS.fullmatch(p.name)]
        required = [p.name for p in others if p.default is p.empty]
        return goes_first, required or [p.name for p in others[: not goes_first]]


def _weight_count(block: nn.Module) -> int:
    return sum(weight.numel() for weight in block.parameters())


def timm_names() -> list[str]:
    """timm has no list of its attention names but the chain of comparisons in `get_attn`."""
    lookup = sources.load("timm.layers:get_attn")
    return re.findall(r"attn_type == ['\"](\w+)['\"]", inspect.getsource(lookup))


def _timm_block(name: str) -> sources.Factory:
    if name.lower() not in timm_names():
        raise unknown_name("timm attention", name, timm_names())
    return sources.load("timm.layers:get_attn")(name)
