"""The counting cells."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import distributions
from itertools import product

import torch

from fambench.analysis.paper.audit import AUDITED
from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import (
    PriorByPosition,
    block_inputs,
    counted_network,
    require_fit,
    shapes_first,
)
from fambench.counting.count import count_ops
from fambench.counting.peers import count_with_peers
from fambench.execution.job import Context, Forecast, Job, RunsOn
from fambench.measures.planner import MODELS, Planner, needs_alone, needs_inside, variant_of
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.counts import Counted

PEER_PACKAGES = ("fvcore", "thop", "ultralytics-thop", "ptflops")


class Counting:
    name = "count"
    code: tuple[str, ...] = (*MODELS, "counting", "measures/count.py")
    runs_on: RunsOn = "cpu"

    def cell_count(self, planner: Planner) -> int:
        return len(planner.lineup.blocks) * (len(planner.lineup.networks) + 1)

    def jobs(self, planner: Planner) -> Iterator[Job]:
        settings, lineup = planner.suite.count, planner.lineup
        versions = {d.name: d.version for name in PEER_PACKAGES for d in distributions(name=name)}

        def alone(kind: str, block: BlockSpec, shape: Shape, peers: bool) -> Job:
            return planner.job(
                self,
                kind,
                decided_by=[shape, peers and versions],
                work=partial(count_block, spec=block, shape=shape, peers=peers),
                forecast=Forecast(0.1),
                specs=[block],
                needs=needs_alone([block], shape),
                variant=variant_of(block),
                shape=shape,
            )

        for block in lineup.blocks[1:] if settings.blocks_alone else ():
            yield alone("count-block", block, planner.suite.block_shape, settings.peers)
        for name, shape in AUDITED if settings.audit else ():
            yield alone("audit", BlockSpec.parse(name), shape, peers=False)

        image, width, peers = settings.network_shape, settings.network_width, settings.peers
        work = partial(count_network, shape=image, width=width, peers=peers)
        for network, block in product(lineup.networks, lineup.blocks):
            yield planner.job(
                self,
                "count-network",
                decided_by=[image, width, peers and versions],
                work=partial(work, network=network, block=block),
                forecast=Forecast(1.0, 1e9, 100_000),
                specs=[network, block],
                needs=needs_inside([block], [network], image, width),
                network=network.name,
                variant=variant_of(block),
                shape=image,
            )


def count_block(_context: Context, spec: BlockSpec, shape: Shape, peers: bool) -> Counted:
    def attempt(device: str) -> Counted:
        if device == "cpu":
            require_fit(spec, [shape], False, torch.device(device))
        torch.manual_seed(0)
        block = spec.build(shape[1])
        inputs = block_inputs(block, shape, device)
        counts = count_ops(block, inputs[0], **dict(zip(["prior"], inputs[1:], strict=False)))
        theirs = count_with_peers(PriorByPosition(block), inputs, counts) if peers else {}
        return Counted(shape=shape, counts=counts, peers=theirs)

    return shapes_first(attempt)


def count_network(
    _context: Context,
    network: NetworkSpec,
    block: BlockSpec,
    shape: Shape,
    width: float,
    peers: bool,
) -> Counted:
    counted = counted_network(network, block, shape, width)
    return Counted(
        shape=shape,
        width=counted.model.width,
        counts=counted.counts,
        peers=count_with_peers(counted.model, counted.inputs, counted.counts) if peers else {},
        sites=counted.sites,
    )
