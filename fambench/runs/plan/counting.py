"""The counting cells of a suite."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import distributions
from itertools import product

from fambench.analysis import paper
from fambench.analysis.audit import RELEASED_SHAPE
from fambench.attention.spec import BlockSpec
from fambench.execution.job import Forecast, Job
from fambench.records.base import Shape
from fambench.records.results import Kind
from fambench.records.suite import PAPER_BLOCK_SHAPE
from fambench.runs.count_cells import count_block, count_network
from fambench.runs.plan.planner import Planner, needs_alone, needs_inside

PEER_PACKAGES = ("fvcore", "thop", "ultralytics-thop", "ptflops")


def counting_jobs(planner: Planner) -> Iterator[Job]:
    settings, lineup = planner.suite.count, planner.lineup
    peer_versions = {d.name: d.version for name in PEER_PACKAGES for d in distributions(name=name)}

    def alone(kind: Kind, block: BlockSpec, shape: Shape, peers: bool) -> Job:
        return planner.job(
            kind,
            "count",
            decided_by=[block.fingerprint, shape, peers and peer_versions],
            work=partial(count_block, spec=block, shape=shape, peers=peers),
            estimate=Forecast(0.1),
            needs=needs_alone([block], shape),
            block=block.name,
            shape=shape,
        )

    for block in lineup.blocks[1:]:
        yield alone("count-block", block, planner.suite.block_shape, settings.peers)
    for name, shape in product(paper.TABLE2, (PAPER_BLOCK_SHAPE, RELEASED_SHAPE)):
        if settings.audit:
            yield alone("audit", BlockSpec.parse(name), shape, peers=False)

    image, width, peers = settings.network_shape, settings.network_width, settings.peers
    for network, block in product(lineup.networks, lineup.blocks):
        models = [network.fingerprint, block.fingerprint]
        yield planner.job(
            "count-network",
            "count",
            decided_by=[*models, image, width, peers and peer_versions],
            work=partial(
                count_network, network=network, block=block, shape=image, width=width, peers=peers
            ),
            estimate=Forecast(1.0, 1e9, 100_000),
            needs=needs_inside([block], [network], image, width),
            network=network.name,
            block=block.name,
            shape=image,
        )
