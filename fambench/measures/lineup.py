"""The blocks and networks of a suite, loaded and described before any work starts."""

from collections import Counter
from dataclasses import dataclass
from typing import TypeVar

import torch

from fambench.attention.prior_input import PriorByPosition, block_inputs
from fambench.attention.spec import BlockSpec
from fambench.backends.switch import ran_plain, use_backend
from fambench.errors import InputError, unknown_name
from fambench.loading.sources import shareable
from fambench.loading.spec import Spec, shareable_options
from fambench.networks.spec import NetworkSpec
from fambench.records.results import Described
from fambench.records.suite import Suite
from fambench.records.variant import BASELINE

SomeSpec = TypeVar("SomeSpec", bound=Spec)
TUNED_SAMPLE = (2, 64, 64, 64)


@dataclass(frozen=True)
class Lineup:
    """The first block is always `none`, which the others are compared with."""

    blocks: list[BlockSpec]
    networks: list[NetworkSpec]

    @classmethod
    def of(cls, suite: Suite) -> "Lineup":
        blocks = [BlockSpec.parse(spec) for spec in [BASELINE.block, *suite.blocks]]
        # A block that replaces a network's own attention is also held against having none there.
        emptied = [{"spec": BASELINE.block, "replace": b.replace} for b in blocks if b.replace]
        blocks = _distinct([*blocks, *map(BlockSpec.parse, emptied)])
        networks = _distinct([NetworkSpec.parse(spec) for spec in suite.networks])
        for block in blocks[1:]:
            if block.is_none and not block.replace:
                raise InputError("'none' takes no name, and no option but replace=.")
            block.require_known_options()
        return cls(blocks, networks)

    @property
    def attention(self) -> list[BlockSpec]:
        return [block for block in self.blocks if not block.is_none]

    def network_named(self, name: str, place: str) -> NetworkSpec | None:
        """None for a built-in that is not in this run."""
        by_name = {network.name: network for network in self.networks}
        if name in by_name:
            return by_name[name]
        try:
            source = NetworkSpec.resolve(name)
        except InputError:
            known = dict.fromkeys([*by_name, *NetworkSpec.built_in])
            raise unknown_name(f"network in {place}:", name, known) from None
        return next((network for network in self.networks if network.source == source), None)


def _distinct(specs: list[SomeSpec]) -> list[SomeSpec]:
    """Naming the same thing twice is harmless. Two things with one name would be mislabelled."""
    kept = list({(spec.name, spec.fingerprint): spec for spec in specs}.values())
    for name, count in Counter(spec.name for spec in kept).items():
        if count > 1:
            raise InputError(
                f"Two different {specs[0].kind}s are called '{name}'. Add ,name=OTHER to one."
            )
    return kept


def describe_network(spec: NetworkSpec) -> Described:
    return Described(
        name=spec.name,
        source=shareable(spec.source),
        options=shareable_options(spec.options),
        standard_name=str(spec.source) if spec.is_the_papers else None,
    )


def describe_block(spec: BlockSpec, suite: Suite | None = None) -> Described:
    options, narrowed = spec.resolved_options(), spec.resolved_options(narrowed=True)
    is_tuned = suite is not None and "tuned" in (suite.backend, suite.train.backend)
    is_standard = (
        not (spec.sites or spec.replace)
        and spec.is_built_in
        and options == BlockSpec("", spec.source).resolved_options()
    )
    return Described(
        name=spec.name,
        source=shareable(spec.source),
        options=options,
        narrowed_options=None if narrowed == options else narrowed,
        standard_name=str(spec.source) if is_standard else None,
        sites=spec.sites,
        replace=spec.replace,
        takes_prior=block_takes_prior(spec),
        stays_plain=is_tuned and not spec.is_none and not _has_tuned_form(spec),
    )


def _has_tuned_form(spec: BlockSpec) -> bool:
    """Whether a slow spelling is rewritten shows only when the block is called."""
    try:
        block = spec.build(TUNED_SAMPLE[1])
        tuned = use_backend(PriorByPosition(block), "tuned")
        with torch.random.fork_rng([]):
            tuned(*block_inputs(block, TUNED_SAMPLE, "cpu"))
        return not ran_plain(tuned)
    except Exception:
        return False  # its check will say what is wrong


def block_takes_prior(spec: BlockSpec) -> bool:
    try:
        return spec.takes_prior
    except Exception:
        return False  # its check will say what is wrong
