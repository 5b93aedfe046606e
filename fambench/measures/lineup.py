"""The blocks and networks of a suite, loaded and described before any work starts."""

from collections import Counter
from dataclasses import dataclass
from typing import TypeVar

from fambench.attention.prior_input import takes_prior
from fambench.attention.spec import BlockSpec
from fambench.backends.switch import is_plain, use_backend
from fambench.errors import InputError, describe_error, unknown_name
from fambench.loading.sources import shareable, where
from fambench.loading.spec import Spec, shareable_options
from fambench.networks.spec import NetworkSpec
from fambench.records.results import Described
from fambench.records.suite import Suite
from fambench.records.variant import BASELINE

SomeSpec = TypeVar("SomeSpec", bound=Spec)


@dataclass(frozen=True)
class Lineup:
    """The first block is always `none`, which the others are compared with."""

    blocks: list[BlockSpec]
    networks: list[NetworkSpec]

    @classmethod
    def of(cls, suite: Suite) -> "Lineup":
        blocks = _distinct([BlockSpec.parse(spec) for spec in [BASELINE.block, *suite.blocks]])
        networks = _distinct([NetworkSpec.parse(spec) for spec in suite.networks])
        for block in blocks[1:]:
            if block.is_none:
                raise InputError("'none' takes no name and no options.")
            block.require_known_options()
        for network in networks:
            _require_buildable(network)
        return cls(blocks, networks)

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


def _require_buildable(network: NetworkSpec) -> None:
    if network.options or not network.is_built_in:
        try:
            network.build(1.0)
        except Exception as error:
            raise InputError(
                f"The network {network.name} cannot be built and run on a 64x64 image: "
                f"{describe_error(error)}{where(error)}"
            ) from error


def describe_network(spec: NetworkSpec) -> Described:
    return Described(
        name=spec.name,
        source=shareable(spec.source),
        options=shareable_options(spec.options),
        standard_name=str(spec.source) if spec.is_built_in else None,
    )


def describe_block(spec: BlockSpec, suite: Suite | None = None) -> Described:
    options, narrowed = spec.resolved_options(), spec.resolved_options(narrowed=True)
    is_tuned = suite is not None and "tuned" in (suite.backend, suite.train.backend)
    is_standard = spec.is_built_in and options == BlockSpec("", spec.source).resolved_options()
    return Described(
        name=spec.name,
        source=shareable(spec.source),
        options=options,
        narrowed_options=None if narrowed == options else narrowed,
        standard_name=str(spec.source) if is_standard else None,
        takes_prior=block_takes_prior(spec),
        stays_plain=is_tuned and not spec.is_none and not _has_tuned_form(spec),
    )


def _has_tuned_form(spec: BlockSpec) -> bool:
    try:
        return not is_plain(use_backend(spec.build(64), "tuned"))
    except Exception:
        return False  # its check will say what is wrong


def block_takes_prior(spec: BlockSpec) -> bool:
    if isinstance(spec.factory, type):
        return takes_prior(spec.factory)  # type: ignore[arg-type]
    try:
        return takes_prior(spec.build(64))
    except Exception:
        return False  # its check will say what is wrong
