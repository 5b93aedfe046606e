"""What a measure is, and what all of them plan with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch

from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import counted_network, site_trials
from fambench.data.splits import Split
from fambench.errors import InputError, NotApplicableError, describe_error
from fambench.execution.job import Conditions, Forecast, Job, RunsOn, Work
from fambench.execution.resources import Resources
from fambench.loading.sources import where
from fambench.loading.spec import Spec
from fambench.measures.lineup import Lineup
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape, shape_text
from fambench.records.checks import Trial
from fambench.records.counts import OpCounts
from fambench.records.keys import code_version, key_of
from fambench.records.results import Cell
from fambench.records.suite import Suite
from fambench.records.task import Signature
from fambench.records.variant import BASELINE, Control, Variant
from fambench.tasks.task import Task

Needs = dict[str, list[Trial]]
MODELS = ("attention", "networks", "checking/subjects.py")
# These blocks' memory grows no faster than their pixels.
KNOWN_TO_FIT = ("none", "se", "cbam", "fam")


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
    # Results that are thrown away need no key that would notice every edit.
    is_stored: bool = True

    @property
    def signature(self) -> Signature | None:
        return self.task.signature if self.task else None

    def signature_at(self, image: Shape) -> Signature | None:
        """The task's, unless the suite asks for images of another kind."""
        own = self.signature
        return (
            own
            if own and (own.in_channels, own.spatial_dims) == (image[1], len(image) - 2)
            else None
        )

    def job(
        self,
        measure: Measure,
        kind: str,
        *,
        decided_by: list[Any],
        work: Work,
        forecast: Forecast | Callable[[], Forecast],
        specs: Sequence[Spec] = (),
        needs: Needs | None = None,
        **labels: Any,
    ) -> Job:
        """The key covers `decided_by`, and the blocks and networks that the cell runs.

        It does not cover `kind`, so that the same work under two names is done once.
        """
        version, release = code_version(*measure.code), torch.__version__.partition("+")[0]
        key = key_of(
            decided_by,
            [s.version if self.is_stored else s.fingerprint for s in specs],
            version,
            release,
        )
        suite = self.suite
        return Job(
            Cell(key=key, kind=kind, **labels),
            measure.name,
            work,
            cache(forecast) if callable(forecast) else lambda: forecast,
            measure.runs_on,
            Conditions(1, suite.tf32, False, suite.checkpoint_seconds, suite.hang_seconds),
            needs or {},
            specs=[spec for spec in specs if not spec.is_built_in],
            code=measure.code,
            code_version=version,
        )


class Subject(NamedTuple):
    """A block, or a control, as it is built into a network."""

    block: BlockSpec
    control: Control | None = None

    @property
    def variant(self) -> Variant:
        return variant_of(self.block).but(control=self.control)


def variant_of(block: BlockSpec) -> Variant:
    return Variant(block=block.name, sites=block.sites, replace=block.replace)


class Bare(NamedTuple):
    counts: OpCounts
    sites: list[Shape]
    shape: Shape
    is_pretrained: bool


@cache
def bare(network: NetworkSpec, image: Shape, width: float, signature: Signature | None) -> Bare:
    """The network without attention."""
    with _explained(network, image):
        found = counted_network(network, BlockSpec.parse(BASELINE.block), image, width, signature)
    return Bare(
        found.counts, list(found.sites.values()), found.shape, found.model.normalisation is not None
    )


@contextmanager
def _explained(network: NetworkSpec, image: Shape) -> Iterator[None]:
    try:
        yield
    except NotApplicableError as error:
        raise InputError(str(error)) from error
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The network {network.name} cannot run on {shape_text(image)}: "
            f"{describe_error(error)}{where(error)}. Give it a shape that it takes."
        ) from error


def to_check(blocks: list[BlockSpec]) -> list[BlockSpec]:
    """Built-in blocks with their default options are checked by our own tests."""
    return [b for b in blocks if not b.is_none and (b.options or not b.is_built_in)]


def needs_alone(blocks: list[BlockSpec], shape: Shape, training: bool = False) -> Needs:
    return {block.name: [Trial(shape=shape, training=training)] for block in to_check(blocks)}


def needs_inside(
    blocks: list[BlockSpec],
    networks: list[NetworkSpec],
    image: Shape,
    width: float,
    signature: Signature | None,
    modes: tuple[bool, ...] = (False,),
) -> Needs:
    """`modes` says, for each way that the blocks will run, whether it is training."""
    return {
        block.name: [
            t for each in networks for t in trials_in(each, block, image, width, signature, modes)
        ]
        for block in to_check(blocks)
    }


@cache
def trials_in(
    network: NetworkSpec,
    block: BlockSpec,
    image: Shape,
    width: float,
    signature: Signature | None,
    modes: tuple[bool, ...] = (False,),
) -> list[Trial]:
    with _explained(network, image):
        return site_trials(network, block, image, width, signature, modes)
