"""What the plans for counting, timing and training share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch

from fambench.attention.spec import BlockSpec
from fambench.errors import InputError, describe_error
from fambench.execution.job import CODE, Context, Forecast, Job, Phase
from fambench.execution.resources import Resources
from fambench.loading.sources import where
from fambench.loading.spec import Spec
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape, shape_text
from fambench.records.checks import Trial
from fambench.records.counts import OpCounts
from fambench.records.keys import code_version, key_of
from fambench.records.results import BASELINE, Cell, Kind, Result
from fambench.records.suite import Suite
from fambench.runs.lineup import Lineup
from fambench.runs.subjects import counted_network

Needs = dict[str, list[Trial]]


@dataclass(frozen=True)
class Planner:
    suite: Suite
    lineup: Lineup
    resources: Resources

    def job(
        self,
        kind: Kind,
        phase: Phase,
        *,
        decided_by: list[Any],
        work: Callable[[Context], Result],
        estimate: Forecast | Callable[[], Forecast],
        needs: Needs | None = None,
        threads: int | None = 1,
        **labels: Any,
    ) -> Job:
        release = torch.__version__.partition("+")[0]
        code = code_version(*CODE[phase])
        key = key_of(kind, decided_by, code, release)
        return Job(
            Cell(key=key, kind=kind, **labels),
            phase,
            work,
            cache(estimate) if callable(estimate) else lambda: estimate,
            threads,
            self.suite.tf32,
            self.suite.checkpoint_seconds,
            needs or {},
            specs=self._specs(kind, labels.get("network"), labels.get("block")),
            code=code,
        )

    def _specs(self, kind: Kind, network: str | None, block: str | None) -> list[Spec]:
        """The users' code that a cell runs."""
        blocks = [b for b in self.lineup.blocks if b.name == block or kind.startswith("time-")]
        networks = [n for n in self.lineup.networks if n.name == network or kind == "time-sites"]
        return [spec for spec in (*networks, *blocks) if not spec.is_built_in]


class Bare(NamedTuple):
    counts: OpCounts
    sites: list[Shape]


@cache
def bare(network: NetworkSpec, image: Shape, width: float) -> Bare:
    """The network without attention."""
    try:
        counted = counted_network(network, BlockSpec.parse(BASELINE), image, width)
    except Exception as error:
        raise InputError(
            f"The network {network.name} cannot run on {shape_text(image)}: "
            f"{describe_error(error)}{where(error)}. Give the suite shapes that it takes."
        ) from error
    return Bare(counted.counts, list(counted.sites.values()))


def to_check(blocks: list[BlockSpec]) -> list[BlockSpec]:
    """Built-in blocks with their default options are checked by our own tests."""
    return [block for block in blocks if block.options or not block.is_built_in]


def needs_alone(blocks: list[BlockSpec], shape: Shape, training: bool = False) -> Needs:
    return {block.name: [Trial(shape=shape, training=training)] for block in to_check(blocks)}


def needs_inside(
    blocks: list[BlockSpec],
    networks: list[NetworkSpec],
    image: Shape,
    width: float,
    modes: tuple[bool, ...] = (False,),
) -> Needs:
    """`modes` says, for each way that the blocks will run, whether it is training."""
    return {
        block.name: [case for each in networks for case in _site_cases(each, image, width, modes)]
        for block in to_check(blocks)
    }


@cache
def _site_cases(
    network: NetworkSpec, image: Shape, width: float, modes: tuple[bool, ...]
) -> list[Trial]:
    narrowed = network.actual_width(width) < 1
    shapes = dict.fromkeys(bare(network, image, width).sites)
    return [Trial(shape=s, training=mode, narrowed=narrowed) for mode in modes for s in shapes]
