"""The work of the timing cells: one sitting of a group of variants, which are measured together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
from torch import Tensor, nn

from fambench.attention.prior_input import PriorByPosition, fit_prior, takes_prior
from fambench.attention.spec import BlockSpec
from fambench.backends.cuda.graphs import as_graph
from fambench.backends.switch import ran_plain, use_backend
from fambench.checking.subjects import require_fit
from fambench.errors import FallBackError, NotApplicableError
from fambench.execution.failures import absence_after, give_up_process, wait_for
from fambench.execution.job import Context
from fambench.measures.planner import KNOWN_TO_FIT, Subject, variant_of
from fambench.networks.build import build_network
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Absence, Shape
from fambench.records.suite import Sampling
from fambench.records.task import Signature
from fambench.records.timing import (
    MIN_ROUNDS,
    MINIMAL_PASS,
    RESIZE,
    Ceilings,
    SiteTimings,
    TimingGroup,
    Timings,
    Workload,
)
from fambench.records.variant import Variant
from fambench.timing.calls import module_call
from fambench.timing.ceilings import measure_ceilings, minimal_pass
from fambench.timing.clocks import Call
from fambench.timing.memory import peak_bytes
from fambench.timing.prior_time import prior_ms
from fambench.timing.sampling import time_calls

Builders = dict[Variant, Callable[[], Call]]


@dataclass(frozen=True)
class Bench:
    workload: Workload
    sampling: Sampling
    times_prior: bool


@dataclass(frozen=True)
class Sitting:
    """What is measured only once, and checks of memory, belong to a group's first sitting."""

    context: Context
    bench: Bench
    first: TimingGroup | None

    def tensor(self, shape: Shape) -> Tensor:
        dtype = getattr(torch, self.bench.workload.precision)
        return torch.rand(shape, device=self.context.device, dtype=dtype)

    def require_fit(self, block: BlockSpec, shapes: list[Shape], narrowed: bool = False) -> None:
        is_training = self.bench.workload.mode != "inference"
        if not self.first and block.source not in KNOWN_TO_FIT:
            require_fit(block, shapes, is_training, self.context.device, narrowed)

    def call(self, module: nn.Module, inputs: list[Tensor], backend: str) -> Call:
        workload = self.bench.workload
        module.to(self.context.device, getattr(torch, workload.precision))
        switched = module if backend == "plain" else use_backend(module, backend)
        call = module_call(switched, inputs, workload.mode)
        call()
        if workload.cuda_graph:
            call = as_graph(call, self.context.device)
        if backend != workload.backend and ran_plain(switched):
            raise NotApplicableError("Nothing in it has a tuned form at this size.")
        return call

    def measure(self, builders: Builders, with_memory: bool = True) -> TimingGroup:
        """A variant that fails has no figure, and the others are measured without it."""
        context, workload, sampling = self.context, self.bench.workload, self.bench.sampling
        calls, absences = self._built(builders)
        group = partial(TimingGroup, workload=workload, variants=list(builders), absences=absences)
        if not calls:
            return group(timings=None)
        sample = partial(
            time_calls,
            calls,
            sampling.seconds / sampling.processes,
            context.device,
            cold_cache=sampling.cold_cache,
            least_rounds=-(-MIN_ROUNDS // sampling.processes),
            after_round=context.progress,
        )
        timings = calmer_of_two(sample).model_copy(update={"cuda_graph": workload.cuda_graph})
        # A graph's memory was taken when it was captured.
        weighed = calls if with_memory and not (self.first or workload.cuda_graph) else {}
        peaks = {}
        for name, call in weighed.items():
            context.blame(name)
            peaks[name] = peak_bytes(call, context.device)
        context.blame(None)
        return group(timings=timings, peak_bytes=peaks)

    def _built(self, builders: Builders) -> tuple[dict[str, Call], dict[str, Absence]]:
        context, calls = self.context, dict[str, Call]()
        absences = dict(self.first.absences) if self.first else {}
        for variant, build in builders.items():
            name = str(variant)
            if (
                known := absences.get(name)
                or context.excluded.get(name)
                or context.excluded.get(variant.block)
            ):
                absences[name] = known
                continue
            context.blame(name)
            try:
                torch.manual_seed(0)
                call = build()
                wait_for(context.device)
                calls[name] = call
            except FallBackError as error:  # a failed capture spoils the process
                give_up_process(context, Absence(status="not applicable", reason=str(error)))
            except Exception as error:
                absences[name] = absence_after(context, error)
        context.blame(None)
        return calls, absences

    def plain_call(self, call: Call) -> Call:
        return as_graph(call, self.context.device) if self.bench.workload.cuda_graph else call

    def block_builders(
        self, blocks: list[BlockSpec], tuned: bool, features: Callable[[], Tensor]
    ) -> Builders:
        shape, main = self.bench.workload.shape, self.bench.workload.backend

        def build(spec: BlockSpec, backend: str) -> Call:
            self.require_fit(spec, [shape])
            block = spec.build(shape[1], spatial_dims=len(shape) - 2)
            prior = [self.tensor((shape[0], 1, *shape[2:]))] if takes_prior(block) else []
            return self.call(PriorByPosition(block), [features(), *prior], backend)

        builders: Builders = {variant_of(spec): partial(build, spec, main) for spec in blocks}
        for spec in blocks if tuned and main != "tuned" else ():
            builders[variant_of(spec).but(backend="tuned")] = partial(build, spec, "tuned")
        return builders

    def prior_ms(self, shape: Shape) -> float | None:
        is_due = self.bench.times_prior and len(shape) == 4 and not self.context.earlier
        return prior_ms(shape) if is_due else None


def calmer_of_two(sample: Callable[[], Timings]) -> Timings:
    """Other work often passes. The choice looks at the waiting alone, never at the times."""
    first = sample()
    if not first.was_busy:
        return first
    return min(first, sample(), key=lambda each: (each.waited_share or 0) + (each.load_share or 0))


def _sitting(context: Context, bench: Bench) -> Sitting:
    return Sitting(
        context, bench, context.earlier if isinstance(context.earlier, TimingGroup) else None
    )


def time_ceilings(context: Context, seconds: float) -> Ceilings:
    return measure_ceilings(context.device, seconds)


def time_blocks(
    context: Context, bench: Bench, blocks: list[BlockSpec], tuned: bool
) -> TimingGroup:
    sitting, workload = _sitting(context, bench), bench.workload
    features = cache(lambda: sitting.tensor(workload.shape))
    builders = sitting.block_builders(blocks, tuned, features)
    builders[MINIMAL_PASS] = lambda: sitting.plain_call(minimal_pass(features(), workload.mode))
    return sitting.measure(builders).model_copy(
        update={"prior_ms": sitting.prior_ms(workload.shape)}
    )


def time_network(
    context: Context,
    bench: Bench,
    network: NetworkSpec,
    subjects: list[Subject],
    width: float,
    signature: Signature | None,
    sites: dict[str, list[Shape]],
    padded_shape: Shape,
) -> TimingGroup:
    sitting, (batch, channels, *size) = _sitting(context, bench), bench.workload.shape
    inputs = [sitting.tensor((batch, count, *size)) for count in (channels, 1)]

    def build(subject: Subject) -> Call:
        block = subject.block
        sitting.require_fit(block, sites.get(block.name, []), network.is_narrowed(width))
        torch.manual_seed(0)
        model = build_network(
            network, block, width, signature=signature, size=size, in_channels=channels
        )
        if subject.control == "prior-input":
            model.add_prior_channel()
        return sitting.call(model, inputs, bench.workload.backend)

    group = sitting.measure({subject.variant: partial(build, subject) for subject in subjects})
    found = {"width": network.actual_width(width), "padded_shape": padded_shape}
    return group.model_copy(update=found | {"prior_ms": sitting.prior_ms(bench.workload.shape)})


def time_sites(
    context: Context,
    bench: Bench,
    site_shapes: dict[str, list[Shape]],
    blocks: list[BlockSpec],
    tuned: bool,
) -> SiteTimings:
    """The workload's shape is the image's. A site's shape is timed once for all networks."""
    image = bench.workload.shape
    distinct = sorted({shape for shapes in site_shapes.values() for shape in shapes})
    firsts = context.earlier.groups if isinstance(context.earlier, SiteTimings) else None

    def time_site(number: int, shape: Shape) -> TimingGroup:
        own = replace(bench, workload=bench.workload.model_copy(update={"shape": shape}))
        sitting = Sitting(context, own, firsts[number] if firsts else None)
        features = cache(lambda: sitting.tensor(shape))
        builders = sitting.block_builders(blocks, tuned, features)
        # The image is padded by some networks; the padded size is a whole multiple of a site's.
        step = max(1, round(image[2] / shape[2]))
        prior = sitting.tensor((shape[0], 1, *(step * side for side in shape[2:])))
        if step > 1:
            builders[RESIZE] = lambda: sitting.plain_call(partial(fit_prior, prior, features()))
        return sitting.measure(builders, with_memory=False)

    groups = [time_site(number, shape) for number, shape in enumerate(distinct)]
    return SiteTimings(
        site_shapes=site_shapes,
        groups=groups,
        prior_ms=Sitting(context, bench, None).prior_ms(image),
    )
