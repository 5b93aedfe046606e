"""The timing cells of a suite. A group's key names all its variants, which are timed together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from fambench.execution.job import Forecast, Job, RunsOn, Sittings
from fambench.loading.spec import Spec
from fambench.measures import forecasts, timed_groups
from fambench.measures.planner import (
    KNOWN_TO_FIT,
    MODELS,
    Planner,
    Subject,
    bare,
    needs_alone,
    needs_inside,
    trials_in,
)
from fambench.measures.trained_models import as_trained, trained_subjects
from fambench.networks.placing.filling import sites_rule
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.timing import Ceilings, Mode, SiteTimings, TimingGroup, Workload

SITE_BUDGET_SHARE = 0.2
# Their sittings take turns, so each cell's are spread over the time that all of them take.
CELLS_AT_A_TIME = 64


class Timing:
    name = "time"
    code: tuple[str, ...] = (*MODELS, "backends", "timing", "measures/timed_groups.py")
    code += ("data/lung_ct/prior.py",)
    runs_on: RunsOn = "device alone"

    def cell_count(self, planner: Planner) -> int:
        time, sweep = planner.suite.time, planner.suite.time.sweep
        shapes = (len(sweep.batches) or 1) * (len(sweep.channels) or 1) * (len(sweep.sizes) or 1)
        groups = shapes * len(time.modes) + len(planner.lineup.networks)
        return len(time.precisions) * len(time.graphs) * groups

    def jobs(self, planner: Planner) -> Iterator[Job]:
        plan, suite, lineup = _TimingPlan(planner), planner.suite, planner.lineup
        settings, on_cpu = suite.time, planner.resources.device == "cpu"
        if settings.ceilings:
            yield plan.ceilings()
        if settings.blocks_alone and lineup.attention:
            for shape in settings.sweep.shapes(suite.block_shape):
                yield from map(plan.blocks_alone, plan.workloads(shape, settings.modes))

        image = (on_cpu and settings.cpu_network_shape) or settings.network_shape
        width = (on_cpu and settings.cpu_network_width) or settings.network_width
        subjects = list(map(Subject, lineup.blocks))
        for network, work in product(
            lineup.networks, plan.workloads(image, settings.network_modes)
        ):
            yield plan.whole_network("time-network", network, subjects, width, work)

        # The other controls are the same networks as their blocks', fed another prior.
        subjects = [
            each for each in trained_subjects(planner) if each.control in (None, "prior-input")
        ]
        for network, recipe, shape in as_trained(planner) if settings.trained else ():
            for batch in dict.fromkeys([1, settings.throughput_batch or 1]):
                for work in plan.workloads((batch, *shape[1:]), ["inference"]):
                    yield plan.whole_network("time-trained", network, subjects, recipe.width, work)

        if settings.sites and plan.at_default_sites and lineup.networks:
            # Also at the size of a full-width timing, which then checks the estimate.
            for shape in dict.fromkeys([settings.network_shape, *([image] if width == 1 else [])]):
                yield plan.sites(plan.workloads(shape, ["inference"])[0])


class _TimingPlan:
    def __init__(self, planner: Planner) -> None:
        self.planner, self.settings = planner, planner.suite.time
        self.attention, self.started = planner.lineup.attention, set[str]()
        self.at_default_sites = [b for b in self.attention if not (sites_rule(b) or b.replace)]
        self.sampling, self.device = self.settings.sampling, planner.resources.device
        self.threads = self.sampling.threads or planner.resources.environment.threads
        # Only the lung prior is ours to time.
        self.times_prior = not planner.task or (
            planner.task.data.summary.task == "lung-ct" and not planner.suite.data.prior
        )

    def workloads(self, shape: Shape, modes: Sequence[Mode]) -> list[Workload]:
        """The first is the one that the tables lead with."""
        graphs = self.settings.graphs if self.device == "cuda" else [False]
        return [
            Workload(
                shape=shape,
                precision=precision,
                mode=mode,
                backend=self.planner.suite.backend,
                cuda_graph=graph,
            )
            for precision, graph, mode in product(self.settings.precisions, graphs, modes)
        ]

    def _job(
        self,
        kind: str,
        decided_by: list[Any],
        specs: Sequence[Spec],
        merge: Callable[[list[Any]], Any],
        processes: int | None = None,
        **rest: Any,
    ) -> Job:
        planner, sampling = self.planner, self.sampling
        setup = [planner.resources.machine, sampling, planner.suite.tf32, self.times_prior]
        keyed = [*setup, [spec.name for spec in specs], rest.get("workload"), *decided_by]
        job = planner.job(Timing(), kind, decided_by=keyed, specs=specs, **rest)
        # A fresh process costs seconds on a GPU, so there one serves all of a network's cells.
        subject = str(rest.get("network")) if self.device == "cuda" else job.key
        count = processes or sampling.processes
        starts = 0 if subject in self.started else count * forecasts.START_SECONDS[self.device]
        self.started.add(subject)
        forecast = replace(job.forecast(), seconds=job.forecast().seconds + starts)
        return replace(
            job,
            forecast=lambda: forecast,
            conditions=replace(
                job.conditions, threads=sampling.threads, cudnn_autotune=sampling.cudnn_autotune
            ),
            sittings=Sittings(count, merge, subject),
            company=CELLS_AT_A_TIME,
        )

    def _bench(self, workload: Workload, share: float = 1) -> timed_groups.Bench:
        sampling = self.sampling.model_copy(update={"seconds": share * self.sampling.seconds})
        return timed_groups.Bench(workload, sampling, self.times_prior)

    def _block_forecast(self, shapes: list[Shape], bench: timed_groups.Bench) -> Forecast:
        variants = len(self.attention) * (2 if self.settings.tuned else 1) + 1
        return forecasts.block_timing(shapes, variants, bench.sampling, self.device, self.threads)

    def ceilings(self) -> Job:
        work = partial(timed_groups.time_ceilings, seconds=self.sampling.seconds / 2)
        return self._job(
            "ceilings", [], [], Ceilings.best, 1, work=work, forecast=Forecast(2, 1.5e9)
        )

    def blocks_alone(self, workload: Workload) -> Job:
        bench, blocks, tuned = self._bench(workload), self.attention, self.settings.tuned
        return self._job(
            "time-blocks",
            [tuned],
            blocks,
            TimingGroup.of_processes,
            work=partial(timed_groups.time_blocks, bench=bench, blocks=blocks, tuned=tuned),
            forecast=self._block_forecast([workload.shape], bench),
            needs=needs_alone(blocks, workload.shape, workload.mode != "inference"),
            workload=workload,
        )

    def whole_network(
        self,
        kind: str,
        network: NetworkSpec,
        subjects: list[Subject],
        width: float,
        workload: Workload,
    ) -> Job:
        signature = self.planner.signature_at(workload.shape)
        model, blocks = (workload.shape, width, signature), [each.block for each in subjects]
        found = bare(network, *model)
        sites = {
            b.name: [trial.shape for trial in trials_in(network, b, *model)]
            for b in blocks
            if b.source not in KNOWN_TO_FIT
        }
        return self._job(
            kind,
            [width, signature, [each.control for each in subjects]],
            [network, *blocks],
            TimingGroup.of_processes,
            work=partial(
                timed_groups.time_network,
                bench=self._bench(workload),
                network=network,
                subjects=subjects,
                width=width,
                signature=signature,
                sites=sites,
                padded_shape=found.shape,
            ),
            forecast=forecasts.network_timing(
                found.counts, len(subjects), self.sampling, self.device, self.threads
            ),
            needs=needs_inside(blocks, [network], *model, (workload.mode != "inference",)),
            network=network.name,
            workload=workload,
        )

    def sites(self, workload: Workload) -> Job:
        networks, blocks, tuned = (
            self.planner.lineup.networks,
            self.at_default_sites,
            self.settings.tuned,
        )
        model = (workload.shape, 1.0, self.planner.signature_at(workload.shape))
        site_shapes = {network.name: bare(network, *model).sites for network in networks}
        distinct = sorted({shape for shapes in site_shapes.values() for shape in shapes})
        bench = self._bench(workload, SITE_BUDGET_SHARE)
        return self._job(
            "time-sites",
            [tuned, site_shapes],
            blocks,
            SiteTimings.of_processes,
            work=partial(
                timed_groups.time_sites,
                bench=bench,
                site_shapes=site_shapes,
                blocks=blocks,
                tuned=tuned,
            ),
            forecast=self._block_forecast(distinct or [workload.shape], bench),
            needs=needs_inside(blocks, networks, *model),
            workload=workload,
        )
