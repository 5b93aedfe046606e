"""The profiling cells: one for each block, alone or in a network, each in a fresh process."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any

import torch
from torch import nn

from fambench.attention.prior_input import PriorByPosition, takes_prior
from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import require_fit
from fambench.execution.job import Context, Forecast, Job, RunsOn, Sittings
from fambench.loading.spec import Spec
from fambench.measures import forecasts
from fambench.measures.planner import (
    KNOWN_TO_FIT,
    MODELS,
    Planner,
    bare,
    needs_alone,
    needs_inside,
    trials_in,
    variant_of,
)
from fambench.networks.build import build_network
from fambench.networks.spec import NetworkSpec
from fambench.profiling.profiler import Profiler
from fambench.records.base import Precision, Shape
from fambench.records.profile import Profile
from fambench.records.suite import Sampling
from fambench.records.task import Signature
from fambench.records.timing import Ceilings, Mode, Workload
from fambench.timing.ceilings import measure_ceilings

CEILING_SECONDS = 0.1


class Profiling:
    name = "profile"
    code: tuple[str, ...] = (*MODELS, "backends", "timing", "counting", "profiling")
    code += ("measures/profile.py",)
    runs_on: RunsOn = "device alone"

    def cell_count(self, planner: Planner) -> int:
        networks = planner.lineup.networks if planner.suite.profile.networks else []
        return len(planner.lineup.blocks) * (len(networks) + 1)

    def jobs(self, planner: Planner) -> Iterator[Job]:
        suite, lineup, jobs = planner.suite, planner.lineup, []
        if suite.profile.blocks_alone and suite.time.blocks_alone:
            jobs += [self._alone(planner, block) for block in lineup.attention]
        if suite.profile.networks:
            # The lineup always has `none`, and a bare network is profiled only when asked for.
            asked = {BlockSpec.parse(spec).name for spec in suite.blocks}
            blocks = [block for block in lineup.blocks if block.name in asked]
            jobs += [self._inside(planner, *pair) for pair in product(lineup.networks, blocks)]
        yield from jobs
        # A CPU's own lower precisions can be emulated, and would take minutes to measure.
        precision = suite.time.precisions[0] if planner.resources.device == "cuda" else "float32"
        timing_has_them = "time" in suite.only and precision == "float32"
        if jobs and suite.time.ceilings and not timing_has_them:
            work = partial(ceilings_in, precision=precision)
            yield self._job(
                planner, "profile-ceilings", [precision], work=work, forecast=Forecast(2, 1.5e9)
            )

    def _alone(self, planner: Planner, block: BlockSpec) -> Job:
        suite, resources = planner.suite, planner.resources
        plan = _Plan.of(planner, block, suite.block_shape, suite.time.modes[0])
        return self._job(
            planner,
            "profile",
            [plan.key],
            [block],
            work=partial(profile_block, plan=plan),
            forecast=forecasts.block_timing(
                [suite.block_shape], 4, plan.sampling, resources.device, _threads(planner)
            ),
            needs=needs_alone([block], suite.block_shape, plan.is_training),
            variant=variant_of(block),
            workload=plan.workload,
        )

    def _inside(self, planner: Planner, network: NetworkSpec, block: BlockSpec) -> Job:
        settings, device = planner.suite.time, planner.resources.device
        image = (device == "cpu" and settings.cpu_network_shape) or settings.network_shape
        width = (device == "cpu" and settings.cpu_network_width) or settings.network_width
        modes = settings.network_modes or settings.modes
        plan = _Plan.of(planner, block, image, modes[0])
        model = (image, width, planner.signature_at(image))
        counts = bare(network, *model).counts
        trials = [] if block.source in KNOWN_TO_FIT else trials_in(network, block, *model)
        sites = [trial.shape for trial in trials]
        return self._job(
            planner,
            "profile",
            [plan.key, model],
            [network, block],
            work=partial(profile_network, plan=plan, network=network, model=model, sites=sites),
            forecast=forecasts.network_timing(counts, 2, plan.sampling, device, _threads(planner)),
            needs=needs_inside([block], [network], *model, (plan.is_training,)),
            network=network.name,
            variant=variant_of(block),
            workload=plan.workload,
        )

    def _job(
        self,
        planner: Planner,
        kind: str,
        decided_by: list[Any],
        specs: list[Spec] | None = None,
        **rest: Any,
    ) -> Job:
        settings = planner.suite.time
        threads, autotune = settings.threads, settings.cudnn_autotune
        keyed = [planner.resources.machine, threads, autotune, planner.suite.tf32, *decided_by]
        job = planner.job(self, kind, decided_by=keyed, specs=specs or [], **rest)
        conditions = replace(job.conditions, threads=threads, cudnn_autotune=autotune)
        # No cell shares a process, since profiling a GPU can slow the launches that follow.
        return replace(job, conditions=conditions, sittings=Sittings(1, itemgetter(0), job.key))


def _threads(planner: Planner) -> int:
    return planner.resources.environment.threads


@dataclass(frozen=True)
class _Plan:
    block: BlockSpec
    workload: Workload
    sampling: Sampling
    advises: bool
    keeps_trace: bool

    @classmethod
    def of(cls, planner: Planner, block: BlockSpec, shape: Shape, mode: Mode) -> "_Plan":
        """A run keeps no trace. Nor does it advise on our own blocks, which it times tuned too."""
        suite, is_command = planner.suite, not planner.is_stored
        precision = suite.time.precisions[0]
        workload = Workload(shape=shape, precision=precision, mode=mode, backend=suite.backend)
        sampling = Sampling(seconds=suite.profile.seconds, processes=1)
        return cls(block, workload, sampling, is_command or not block.is_built_in, is_command)

    @property
    def key(self) -> list[object]:
        return [self.workload, self.sampling.seconds, self.advises, self.keeps_trace]

    @property
    def is_training(self) -> bool:
        return self.workload.mode != "inference"

    def profile(
        self, context: Context, module: nn.Module, channels: list[int], **parts: Any
    ) -> Profile:
        """`channels` are those of each input."""
        (batch, _, *size), dtype = self.workload.shape, getattr(torch, self.workload.precision)
        inputs = [torch.rand(batch, n, *size, device=context.device, dtype=dtype) for n in channels]
        module.to(context.device, dtype)
        seconds = self.sampling.seconds
        profiler = Profiler(
            module, inputs, self.workload, seconds, after_round=context.progress, **parts
        )
        return profiler.profile(self.advises, self.keeps_trace)


def profile_block(context: Context, plan: _Plan) -> Profile:
    shape = plan.workload.shape
    if plan.block.source not in KNOWN_TO_FIT:
        require_fit(plan.block, [shape], plan.is_training, context.device)
    torch.manual_seed(0)
    block = plan.block.build(shape[1], spatial_dims=len(shape) - 2)
    channels = [shape[1], 1] if takes_prior(block) else [shape[1]]
    return plan.profile(context, PriorByPosition(block), channels, shown="block")


def profile_network(
    context: Context,
    plan: _Plan,
    network: NetworkSpec,
    model: tuple[Shape, float, Signature | None],
    sites: list[Shape],
) -> Profile:
    (batch, channels, *size), width, signature = model
    require_fit(plan.block, sites, plan.is_training, context.device, network.is_narrowed(width))
    torch.manual_seed(0)
    built = build_network(
        network, plan.block, width, signature=signature, size=size, in_channels=channels
    )
    filled = {name: site for name, site in built.sites().items() if site.block is not None}
    found = plan.profile(context, built, [channels, 1], sites=filled)
    ran = (batch, channels, *built.padded_size(size))
    return found.model_copy(update={"shape": ran, "width": built.width})


def ceilings_in(context: Context, precision: Precision) -> Ceilings:
    torch.set_default_dtype(getattr(torch, precision))  # this process does nothing else
    return measure_ceilings(context.device, CEILING_SECONDS)
