"""The timing cells of a suite. A group's key names all its variants, which are timed together."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from fambench.execution.job import Forecast, Job
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.results import Kind
from fambench.records.timing import Workload
from fambench.runs import estimates, time_cells
from fambench.runs.plan.planner import Planner, bare, needs_alone, needs_inside


def timing_jobs(planner: Planner) -> Iterator[Job]:
    plan, suite, networks = _TimingPlan(planner), planner.suite, planner.lineup.networks
    settings, on_cpu = suite.time, planner.resources.device == "cpu"
    workload = partial(Workload, backend=suite.backend)
    if settings.ceilings:
        yield plan.ceilings()
    shapes = (
        settings.sweep.shapes(suite.block_shape) if settings.blocks_alone and plan.attention else []
    )
    for shape, precision, mode in product(shapes, settings.precisions, settings.modes):
        yield plan.blocks_alone(workload(shape=shape, precision=precision, mode=mode))

    image = (on_cpu and settings.cpu_network_shape) or settings.network_shape
    width = (on_cpu and settings.cpu_network_width) or settings.network_width
    for network, precision, mode in product(networks, settings.precisions, settings.network_modes):
        yield plan.whole_network(
            network, width, workload(shape=image, precision=precision, mode=mode)
        )

    # Also at the size of a full-width timing, which then checks the estimate.
    images = dict.fromkeys([settings.network_shape, *[image] * (width == 1)])
    for shape in images if settings.sites and plan.attention and networks else ():
        yield plan.sites(workload(shape=shape, precision=settings.precisions[0]))


class _TimingPlan:
    def __init__(self, planner: Planner) -> None:
        self.planner, self.settings = planner, planner.suite.time
        self.blocks, self.attention = planner.lineup.blocks, planner.lineup.blocks[1:]
        self.sampling = self.settings.sampling
        self.device = planner.resources.device
        self.threads = self.sampling.threads or planner.resources.environment.threads

    def _job(self, kind: Kind, decided_by: list[Any], **rest: Any) -> Job:
        group = [(block.name, block.fingerprint) for block in self.blocks if kind != "ceilings"]
        sitting = [self.planner.resources.machine, self.sampling, self.planner.suite.tf32]
        keyed = [*sitting, group, rest.get("workload"), *decided_by]
        return self.planner.job(
            kind, "time", decided_by=keyed, threads=self.sampling.threads, **rest
        )

    def _block_estimate(self, shapes: list[Shape], budget: float) -> Forecast:
        variants = len(self.attention) * (1 + self.settings.tuned) + 1
        return estimates.block_timing(shapes, variants, budget, self.device, self.threads)

    def ceilings(self) -> Job:
        work = partial(time_cells.time_ceilings, sampling=self.sampling)
        return self._job("ceilings", [], work=work, estimate=Forecast(2, 1.5e9))

    def blocks_alone(self, workload: Workload) -> Job:
        blocks, tuned = self.attention, self.settings.tuned
        return self._job(
            "time-blocks",
            [tuned],
            work=partial(
                time_cells.time_blocks,
                blocks=blocks,
                workload=workload,
                sampling=self.sampling,
                tuned=tuned,
            ),
            estimate=self._block_estimate([workload.shape], self.sampling.seconds),
            needs=needs_alone(blocks, workload.shape, workload.mode != "inference"),
            workload=workload,
        )

    def whole_network(self, network: NetworkSpec, width: float, workload: Workload) -> Job:
        def estimate() -> Forecast:
            counts, budget = bare(network, workload.shape, width).counts, self.sampling.seconds
            return estimates.network_timing(
                counts, len(self.blocks), budget, self.device, self.threads
            )

        modes = (workload.mode != "inference",)
        return self._job(
            "time-network",
            [network.fingerprint, width],
            work=partial(
                time_cells.time_network,
                network=network,
                blocks=self.blocks,
                width=width,
                workload=workload,
                sampling=self.sampling,
            ),
            estimate=estimate,
            needs=needs_inside(self.attention, [network], workload.shape, width, modes),
            network=network.name,
            workload=workload,
        )

    def sites(self, workload: Workload) -> Job:
        networks, tuned = self.planner.lineup.networks, self.settings.tuned

        def estimate() -> Forecast:
            shapes = {shape for each in networks for shape in bare(each, workload.shape, 1.0).sites}
            return self._block_estimate(
                list(shapes), time_cells.SITE_BUDGET_SHARE * self.sampling.seconds
            )

        return self._job(
            "time-sites",
            [[(network.name, network.fingerprint) for network in networks], tuned],
            work=partial(
                time_cells.time_sites,
                networks=networks,
                blocks=self.attention,
                workload=workload,
                sampling=self.sampling,
                tuned=tuned,
            ),
            estimate=estimate,
            needs=needs_inside(self.attention, networks, workload.shape, 1.0),
            workload=workload,
        )
