"""The timing cells of a suite. A group's key names all its variants, which are timed together."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from fambench.execution.job import Forecast, Job, RunsOn
from fambench.measures import forecasts, timed_groups
from fambench.measures.planner import MODELS, Planner, bare, needs_alone, needs_inside
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.timing import Workload


class Timing:
    name = "time"
    code: tuple[str, ...] = (*MODELS, "backends", "timing", "measures/timed_groups.py")
    code += ("data/lung_ct/prior.py",)
    runs_on: RunsOn = "device alone"

    def cell_count(self, planner: Planner) -> int:
        time, sweep = planner.suite.time, planner.suite.time.sweep
        shapes = (len(sweep.batches) or 1) * (len(sweep.channels) or 1) * (len(sweep.sizes) or 1)
        return len(time.precisions) * (shapes * len(time.modes) + len(planner.lineup.networks))

    def jobs(self, planner: Planner) -> Iterator[Job]:
        plan, suite, networks = _TimingPlan(planner), planner.suite, planner.lineup.networks
        settings, on_cpu = suite.time, planner.resources.device == "cpu"
        workload = partial(Workload, backend=suite.backend)
        if settings.ceilings:
            yield plan.ceilings()
        if settings.blocks_alone and plan.attention:
            shapes = settings.sweep.shapes(suite.block_shape)
            for shape, precision, mode in product(shapes, settings.precisions, settings.modes):
                yield plan.blocks_alone(workload(shape=shape, precision=precision, mode=mode))

        image = (on_cpu and settings.cpu_network_shape) or settings.network_shape
        width = (on_cpu and settings.cpu_network_width) or settings.network_width
        modes = settings.network_modes
        for network, precision, mode in product(networks, settings.precisions, modes):
            work = workload(shape=image, precision=precision, mode=mode)
            yield plan.whole_network(network, width, work)

        # Also at the size of a full-width timing, which then checks the estimate.
        images = [settings.network_shape, image] if width == 1 else [settings.network_shape]
        for shape in (
            dict.fromkeys(images) if settings.sites and plan.attention and networks else ()
        ):
            yield plan.sites(workload(shape=shape, precision=settings.precisions[0]))


class _TimingPlan:
    def __init__(self, planner: Planner) -> None:
        self.planner, self.settings = planner, planner.suite.time
        self.blocks, self.attention = planner.lineup.blocks, planner.lineup.blocks[1:]
        self.sampling = self.settings.sampling
        self.device = planner.resources.device
        self.threads = self.sampling.threads or planner.resources.environment.threads

    def _job(self, kind: str, decided_by: list[Any], specs: list[Any], **rest: Any) -> Job:
        sitting = [self.planner.resources.machine, self.sampling, self.planner.suite.tf32]
        keyed = [*sitting, [spec.name for spec in specs], rest.get("workload"), *decided_by]
        return self.planner.job(
            Timing(), kind, decided_by=keyed, specs=specs, threads=self.sampling.threads, **rest
        )

    def _block_forecast(self, shapes: list[Shape], budget: float) -> Forecast:
        variants = len(self.attention) * (1 + self.settings.tuned) + 1
        return forecasts.block_timing(shapes, variants, budget, self.device, self.threads)

    def ceilings(self) -> Job:
        work = partial(timed_groups.time_ceilings, sampling=self.sampling)
        return self._job("ceilings", [], [], work=work, forecast=Forecast(2, 1.5e9))

    def blocks_alone(self, workload: Workload) -> Job:
        blocks, tuned = self.attention, self.settings.tuned
        return self._job(
            "time-blocks",
            [tuned],
            blocks,
            work=partial(
                timed_groups.time_blocks,
                blocks=blocks,
                workload=workload,
                sampling=self.sampling,
                tuned=tuned,
            ),
            forecast=self._block_forecast([workload.shape], self.sampling.seconds),
            needs=needs_alone(blocks, workload.shape, workload.mode != "inference"),
            workload=workload,
        )

    def whole_network(self, network: NetworkSpec, width: float, workload: Workload) -> Job:
        def forecast() -> Forecast:
            counts, budget = bare(network, workload.shape, width).counts, self.sampling.seconds
            return forecasts.network_timing(
                counts, len(self.blocks), budget, self.device, self.threads
            )

        modes = (workload.mode != "inference",)
        return self._job(
            "time-network",
            [width],
            [network, *self.blocks],
            work=partial(
                timed_groups.time_network,
                network=network,
                blocks=self.blocks,
                width=width,
                workload=workload,
                sampling=self.sampling,
            ),
            forecast=forecast,
            needs=needs_inside(self.attention, [network], workload.shape, width, modes),
            network=network.name,
            workload=workload,
        )

    def sites(self, workload: Workload) -> Job:
        networks, tuned = self.planner.lineup.networks, self.settings.tuned

        def forecast() -> Forecast:
            shapes = {shape for each in networks for shape in bare(each, workload.shape, 1.0).sites}
            return self._block_forecast(
                list(shapes), timed_groups.SITE_BUDGET_SHARE * self.sampling.seconds
            )

        return self._job(
            "time-sites",
            [tuned],
            [*networks, *self.attention],
            work=partial(
                timed_groups.time_sites,
                networks=networks,
                blocks=self.attention,
                workload=workload,
                sampling=self.sampling,
                tuned=tuned,
            ),
            forecast=forecast,
            needs=needs_inside(self.attention, networks, workload.shape, 1.0),
            workload=workload,
        )
