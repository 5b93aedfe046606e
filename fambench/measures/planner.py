"""What a measure is, and what all of them plan with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch

from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import counted_network
from fambench.data.splits import Split
from fambench.errors import InputError, describe_error
from fambench.execution.job import Context, Forecast, Job, RunsOn
from fambench.execution.resources import Resources
from fambench.loading.sources import where
from fambench.loading.spec import Spec
from fambench.measures.lineup import Lineup
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape, shape_text
from fambench.records.checks import Trial
from fambench.records.counts import OpCounts
from fambench.records.keys import code_version, key_of
from fambench.records.results import Cell, Result
from fambench.records.suite import Suite
from fambench.records.variant import BASELINE, Variant
from fambench.tasks.task import Task

Needs = dict[str, list[Trial]]
MODELS = ("attention", "networks", "checking/subjects.py")


class Measure(Protocol):
    name: str
    # The sources whose change makes its stored cells stale.
    code: tuple[str, ...]
    runs_on: RunsOn

    def cell_count(self, planner: "Planner") -> int:
        """By arithmetic alone, so that a huge plan is refused before it is made."""

    def jobs(self, planner: "Planner") -> Iterator[Job]: ...


@dataclass(frozen=True)
class Planner:
    suite: Suite
    lineup: Lineup
    resources: Resources
    task: Task | None = None
    splits: Sequence[Split] = ()

    def job(
        self,
        measure: Measure,
        kind: str,
        *,
        decided_by: list[Any],
        work: Callable[[Context], Result],
        forecast: Forecast | Callable[[], Forecast],
        specs: Sequence[Spec] = (),
        needs: Needs | None = None,
        threads: int | None = 1,
        **labels: Any,
    ) -> Job:
        """The key covers `decided_by`, and the blocks and networks that the cell runs."""
        version, release = code_version(*measure.code), torch.__version__.partition("+")[0]
        key = key_of(kind, decided_by, [spec.fingerprint for spec in specs], version, release)
        return Job(
            Cell(key=key, kind=kind, **labels),
            measure.name,
            work,
            cache(forecast) if callable(forecast) else lambda: forecast,
            measure.runs_on,
            threads,
            self.suite.tf32,
            self.suite.checkpoint_seconds,
            needs or {},
            specs=[spec for spec in specs if not spec.is_built_in],
            code=measure.code,
            code_version=version,
        )


def variant_of(block: BlockSpec) -> Variant:
    return Variant(block=block.name)


class Bare(NamedTuple):
    counts: OpCounts
    sites: list[Shape]


@cache
def bare(network: NetworkSpec, image: Shape, width: float) -> Bare:
    """The network without attention."""
    try:
        counted = counted_network(network, BlockSpec.parse(BASELINE.block), image, width)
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
