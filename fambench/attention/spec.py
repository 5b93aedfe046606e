"""A block as the user names it, and how it is built."""

import dataclasses
from functools import cached_property, partial
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from fambench.attention.adapter import Adapter, Convention, convention_of
from fambench.attention.attention_gate import AttentionGate
from fambench.attention.dimensions import checked_dims
from fambench.attention.factory import SAMPLE_CHANNELS, BlockFactory
from fambench.attention.prior_input import PriorByPosition, block_inputs, call_block, takes_prior
from fambench.attention.timm_blocks import timm_block
from fambench.attention.vetting import require_3d_form, require_registered_layers
from fambench.errors import InputError, NotApplicableError
from fambench.loading import sources
from fambench.loading.behaviour import Probe
from fambench.loading.network_names import BUILT_IN_NETWORKS, given_as_block
from fambench.loading.spec import Spec, shareable_options
from fambench.loading.syntax import alternatives
from fambench.records.base import Shape

ENTRY_POINT_GROUP = "fambench.attention"
LAZY_SIDE = 32
PROBED_SHAPES = [(2, 16, 32, 32), (2, 256, 8, 8), (2, 32, 8, 8, 8)]
PLACEMENT_OPTIONS = ("sites", "replace")
CALLING_OPTIONS = ("layout", "prior_arg")


class BlockSpec(Spec):
    """An attention block with its options, and the places in a network where it goes.

    Make one with `BlockSpec.parse(spec)`. The spec is text such as `"se,reduction=8"` or
    `"my_block.py:MyBlock"`, a class or function that builds the block, or a table with `spec` and
    options. The options `sites` and `replace` place the block, and `layout` and `prior_arg` say how
    it is called; the others go to its factory.

    Example:
        >>> spec = BlockSpec.parse("se,reduction=8,sites=encoder")
        >>> spec.name, spec.sites
        ('se (reduction=8, sites=encoder)', 'encoder')
        >>> spec.build(32)(torch.rand(2, 32, 8, 8)).shape
        torch.Size([2, 32, 8, 8])
    """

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
            "attention-gate": "attention_gate:AttentionGate",
        }.items()
    }

    @classmethod
    def known_names(cls) -> list[str]:
        return [*cls.built_in, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]

    @classmethod
    def resolve(cls, text: str) -> str:
        if text.lower() in BUILT_IN_NETWORKS:
            raise InputError(given_as_block(text))
        return super().resolve(text)

    def load(self, source: str) -> sources.Factory:
        if source.startswith("timm:"):
            return timm_block(source.removeprefix("timm:"))
        if ":" not in source:
            source = entry_points(group=ENTRY_POINT_GROUP)[source].value
        return sources.load(source)

    @property
    def is_none(self) -> bool:
        return self.source == "none"

    @property
    def sites(self) -> str | None:
        return alternatives("sites", self.options.get("sites"))

    @property
    def replace(self) -> str | None:
        return alternatives("replace", self.options.get("replace"))

    @property
    def takes_prior(self) -> bool:
        return self._convention.prior is not None

    @property
    def is_skip_gate(self) -> bool:
        return self.factory is AttentionGate or self._convention.gating is not None

    def with_options(self, **options: Any) -> Self:
        return dataclasses.replace(self, options=self.options | options)

    def require_known_options(self) -> None:
        if self.sites and self.replace:
            raise InputError(f"{self.name} has both sites= and replace=. Give one of them.")
        if self.is_none and self.options.keys() - {"replace"}:
            raise InputError("'none' takes no option but replace=.")
        Spec.require_known_options(dataclasses.replace(self, options=self._factory_options))

    def build(
        self,
        channels: int,
        narrowed: bool = False,
        spatial_dims: int = 2,
        gating_channels: int | None = None,
    ) -> nn.Module:
        """A new block, for `call_block` on channels-first maps with this many channels.

        If `narrowed`, its hidden width is kept at 4 or more. A skip gate's gating signal has
        `gating_channels`, or else as many channels as the features.
        """
        lacks_dims = "spatial_dims" not in self.parameters() and not self.is_none
        if checked_dims(spatial_dims) == 3 and lacks_dims and self.is_built_in:
            raise NotApplicableError(f"{self.source} has no 3-D form.")
        if self.options.get("spatial_dims", spatial_dims) != spatial_dims:
            raise InputError(
                f"{self.name} would get {spatial_dims}-D maps. Leave out spatial_dims=, which "
                "follows the maps."
            )
        block = self._block_factory()(channels, narrowed, spatial_dims, gating_channels)
        if not isinstance(block, nn.Module):
            raise InputError(f"{self.name} returned {type(block).__name__}, not an nn.Module.")
        require_registered_layers(block, self.name)
        convention = convention_of(block.forward, **self._calling_options)
        block = block if convention.is_plain else Adapter(block, convention)
        if any(map(is_lazy, [*block.parameters(), *block.buffers()])):
            _run_once(block, channels, spatial_dims, gating_channels)
        if spatial_dims == 3 and lacks_dims:
            require_3d_form(block, channels, self.name)
        return block

    def probes(self) -> list[Probe]:
        def probe(shape: Shape) -> tuple[nn.Module, list[Tensor]]:
            block = self.build(shape[1], spatial_dims=len(shape) - 2)
            return PriorByPosition(block), block_inputs(block, shape, "cpu")

        return [partial(probe, shape) for shape in PROBED_SHAPES]

    def resolved_options(self, narrowed: bool = False) -> dict[str, Any]:
        """Every option that the block is built and placed with, its defaults included."""
        resolved = self._block_factory().resolved_options(narrowed)
        ours = {key: value for key, value in self.options.items() if key not in resolved}
        return shareable_options(resolved | ours)

    @property
    def _calling_options(self) -> dict[str, Any]:
        """A factory that has a parameter of the same name keeps it."""
        names = [name for name in CALLING_OPTIONS if name in self.options]
        return {name: self.options[name] for name in names if name not in self.parameters()}

    @property
    def _factory_options(self) -> dict[str, Any]:
        ours = (*PLACEMENT_OPTIONS, *self._calling_options)
        return {name: value for name, value in self.options.items() if name not in ours}

    def _block_factory(self) -> BlockFactory:
        is_skip_gate = isinstance(self.factory, type) and self.is_skip_gate
        return BlockFactory(self.factory, self._factory_options, is_skip_gate)

    @cached_property
    def _convention(self) -> Convention:
        if isinstance(self.factory, type) and issubclass(self.factory, nn.Module):
            return convention_of(self.factory.forward, **self._calling_options)
        try:
            with torch.random.fork_rng([]):
                factory = BlockFactory(self.factory, self._factory_options, is_skip_gate=False)
                forward = factory(SAMPLE_CHANNELS).forward
        except Exception:
            return Convention()  # its check will say what is wrong
        return convention_of(forward, **self._calling_options)


@torch.no_grad()
def _run_once(block: nn.Module, channels: int, dims: int, gating_channels: int | None) -> None:
    """Gives lazy weights their shape."""
    sides = [LAZY_SIDE] * dims
    prior = torch.zeros(2, 1, *sides) if takes_prior(block) else None
    gating = torch.zeros(2, gating_channels, *sides) if gating_channels else None
    call_block(block.eval(), torch.zeros(2, channels, *sides), prior, gating)
    block.train()
