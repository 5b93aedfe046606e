"""The counting cells."""

from collections.abc import Iterator
from functools import cache, partial
from importlib.metadata import distributions
from itertools import product

import torch

from fambench.analysis.paper.audit import AUDITED
from fambench.attention.prior_input import PriorByPosition, block_inputs
from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import counted_network, require_fit, shapes_first
from fambench.counting.count import count_ops
from fambench.counting.peers import count_with_peers
from fambench.execution.job import Context, Forecast, Job, RunsOn
from fambench.measures.planner import (
    MODELS,
    Planner,
    Subject,
    bare,
    needs_alone,
    needs_inside,
    variant_of,
)
from fambench.measures.trained_models import as_trained, trained_subjects
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.counts import Counted
from fambench.records.task import Signature

PEER_PACKAGES = ("fvcore", "thop", "ultralytics-thop", "ptflops")


class Counting:
    name = "count"
    code: tuple[str, ...] = (*MODELS, "counting", "measures/count.py")
    runs_on: RunsOn = "cpu"

    def cell_count(self, planner: Planner) -> int:
        return len(planner.lineup.blocks) * (len(planner.lineup.networks) + 1)

    def jobs(self, planner: Planner) -> Iterator[Job]:
        settings, lineup = planner.suite.count, planner.lineup
        for block in lineup.attention if settings.blocks_alone else ():
            yield self._alone(
                planner, "count-block", block, planner.suite.block_shape, settings.peers
            )
        for name, shape in AUDITED if settings.audit else ():
            yield self._alone(planner, "audit", BlockSpec.parse(name), shape, peers=False)
        scale = settings.network_shape, settings.network_width, settings.peers
        for network, block in product(lineup.networks, lineup.blocks):
            yield self._inside(planner, "count-network", network, Subject(block), *scale)

    def of_trained_models(self, planner: Planner) -> Iterator[Job]:
        for (network, recipe, shape), subject in product(
            as_trained(planner), trained_subjects(planner)
        ):
            yield self._inside(
                planner, "count-trained", network, subject, shape, recipe.width, False
            )

    def _alone(
        self, planner: Planner, kind: str, block: BlockSpec, shape: Shape, peers: bool
    ) -> Job:
        return planner.job(
            self,
            kind,
            decided_by=[shape, peers and _peer_versions()],
            work=partial(count_block, spec=block, shape=shape, peers=peers),
            forecast=Forecast(0.1),
            specs=[block],
            needs=needs_alone([block], shape),
            variant=variant_of(block),
            shape=shape,
        )

    def _inside(
        self,
        planner: Planner,
        kind: str,
        network: NetworkSpec,
        subject: Subject,
        shape: Shape,
        width: float,
        peers: bool,
    ) -> Job:
        model = (shape, width, planner.signature_at(shape))
        if not network.is_the_papers:
            bare(network, *model)  # so that a network which cannot run is refused once, and early
        return planner.job(
            self,
            kind,
            decided_by=[*model, subject.control == "prior-input", peers and _peer_versions()],
            work=partial(count_network, network=network, subject=subject, model=model, peers=peers),
            forecast=Forecast(1.0 if peers else 0.2, 1e9, 100_000),
            specs=[network, subject.block],
            needs=needs_inside([subject.block], [network], *model),
            network=network.name,
            variant=subject.variant,
            shape=shape,
        )


@cache
def _peer_versions() -> dict[str, str]:
    return {each.name: each.version for name in PEER_PACKAGES for each in distributions(name=name)}


def count_block(_context: Context, spec: BlockSpec, shape: Shape, peers: bool) -> Counted:
    def attempt(device: str) -> Counted:
        if device == "cpu":
            require_fit(spec, [shape], False, torch.device(device))
        torch.manual_seed(0)
        block = spec.build(shape[1], spatial_dims=len(shape) - 2)
        inputs = block_inputs(block, shape, device)
        counts = count_ops(block, inputs[0], **dict(zip(["prior"], inputs[1:], strict=False)))
        theirs = count_with_peers(PriorByPosition(block), inputs, counts) if peers else {}
        return Counted(shape=shape, counts=counts, peers=theirs)

    return shapes_first(attempt)


def count_network(
    _context: Context,
    network: NetworkSpec,
    subject: Subject,
    model: tuple[Shape, float, Signature | None],
    peers: bool,
) -> Counted:
    counted = counted_network(network, subject.block, *model, subject.control == "prior-input")
    return Counted(
        shape=counted.shape,
        width=counted.model.width,
        counts=counted.counts,
        peers=count_with_peers(counted.model, counted.inputs, counted.counts) if peers else {},
        sites=counted.sites,
    )
