"""The work of the timing cells. Each measures one group of variants together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import cv2
import torch
from torch import Tensor, nn

from fambench.attention.prior_input import fit_prior, takes_prior
from fambench.attention.spec import BlockSpec
from fambench.backends.cuda.graphs import as_graph
from fambench.backends.switch import is_plain, use_backend
from fambench.checking.subjects import PriorByPosition, counted_network, require_fit
from fambench.data.lung_ct.phantom import phantom_source
from fambench.data.lung_ct.prior import shape_prior
from fambench.data.lung_ct.scan_planes import full_slices
from fambench.errors import NotApplicableError
from fambench.execution.job import Context
from fambench.measures.planner import variant_of
from fambench.networks.build import build_network
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Absence, Shape
from fambench.records.suite import Sampling
from fambench.records.timing import (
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
from fambench.timing.sampling import time_calls

SITE_BUDGET_SHARE = 0.2
NONE = BlockSpec.parse("none")
Builders = dict[Variant, Callable[[], Call]]


@dataclass(frozen=True)
class Bench:
    context: Context
    workload: Workload
    sampling: Sampling

    def tensor(self, shape: Shape) -> Tensor:
        dtype = getattr(torch, self.workload.precision)
        return torch.rand(shape, device=self.context.device, dtype=dtype)

    def require_fit(self, block: BlockSpec, shapes: list[Shape], narrowed: bool = False) -> None:
        require_fit(block, shapes, self.workload.mode != "inference", self.context.device, narrowed)

    def call(self, module: nn.Module, inputs: list[Tensor], backend: str) -> Call:
        module.to(self.context.device, getattr(torch, self.workload.precision))
        switched = module if backend == "plain" else use_backend(module, backend)
        if backend != self.workload.backend and is_plain(switched):
            raise NotApplicableError("It uses no primitive that has a tuned form.")
        return module_call(switched, inputs, self.workload.mode)

    def measure(self, builders: Builders, memory: bool = True) -> TimingGroup:
        """A variant that fails leaves a absence, and the others are measured without it."""
        context, sampling = self.context, self.sampling
        calls: dict[str, Call] = {}
        absences: dict[str, Absence] = {}
        group = partial(TimingGroup, workload=self.workload, variants=list(builders))
        for variant, build in builders.items():
            name, owner = str(variant), variant.block
            if absence := context.excluded.get(name) or context.excluded.get(owner):
                absences[name] = absence
                continue
            context.blame(name)
            try:
                torch.manual_seed(0)
                (call := build())()
                if sampling.cuda_graph:
                    as_graph(call, context.device)  # not every block can be captured
                context.wait_for_device()
                calls[name] = call
            except Exception as error:
                absences[name] = context.absence_after(error)
        context.blame(None)
        if not calls:
            return group(timings=None, absences=absences)
        sample = partial(
            time_calls,
            calls,
            sampling.seconds,
            context.device,
            cold_cache=sampling.cold_cache,
            cuda_graph=sampling.cuda_graph,
            after_round=context.progress,
        )
        timings = _calmer_of_two(sample)
        peaks = {name: peak_bytes(call, context.device) for name, call in calls.items() if memory}
        return group(timings=timings, peak_bytes=peaks, absences=absences)

    def block_builders(
        self, blocks: list[BlockSpec], tuned: bool, features: Callable[[], Tensor]
    ) -> Builders:
        shape, main = self.workload.shape, self.workload.backend

        def build(spec: BlockSpec, backend: str) -> Call:
            self.require_fit(spec, [shape])
            block = spec.build(shape[1])
            prior = [self.tensor((shape[0], 1, *shape[2:]))] if takes_prior(block) else []
            return self.call(PriorByPosition(block), [features(), *prior], backend)

        builders: Builders = {variant_of(spec): partial(build, spec, main) for spec in blocks}
        if tuned and main != "tuned":
            for spec in blocks:
                builders[variant_of(spec).but(backend="tuned")] = partial(build, spec, "tuned")
        return builders


def _calmer_of_two(sample: Callable[[], Timings]) -> Timings:
    """Other work often passes. The choice looks at the waiting alone, never at the times."""
    first = sample()
    if not first.was_busy:
        return first
    return min(first, sample(), key=lambda timings: timings.waited_share or 0)


def time_ceilings(context: Context, sampling: Sampling) -> Ceilings:
    return measure_ceilings(context.device, sampling.seconds / 2)


def time_blocks(
    context: Context, blocks: list[BlockSpec], workload: Workload, sampling: Sampling, tuned: bool
) -> TimingGroup:
    bench = Bench(context, workload, sampling)
    features = cache(lambda: bench.tensor(workload.shape))
    builders = bench.block_builders(blocks, tuned, features)
    builders[MINIMAL_PASS] = lambda: minimal_pass(features(), workload.mode)
    return bench.measure(builders).model_copy(update={"prior_ms": _prior_ms(workload.shape)})


def time_network(
    context: Context,
    network: NetworkSpec,
    blocks: list[BlockSpec],
    width: float,
    workload: Workload,
    sampling: Sampling,
) -> TimingGroup:
    bench = Bench(context, workload, sampling)
    sites = list(counted_network(network, NONE, workload.shape, width).sites.values())
    inputs = [bench.tensor(workload.shape) for _ in range(2)]

    def build(block: BlockSpec) -> Call:
        bench.require_fit(block, sites, network.actual_width(width) < 1)
        torch.manual_seed(0)
        return bench.call(build_network(network, block, width), inputs, workload.backend)

    group = bench.measure({variant_of(block): partial(build, block) for block in blocks})
    found = {"width": network.actual_width(width), "prior_ms": _prior_ms(workload.shape)}
    return group.model_copy(update=found)


def time_sites(
    context: Context,
    networks: list[NetworkSpec],
    blocks: list[BlockSpec],
    workload: Workload,
    sampling: Sampling,
    tuned: bool,
) -> SiteTimings:
    """`workload.shape` is the image's. Each distinct site shape is timed once for all networks."""
    site_shapes = {
        network.name: list(counted_network(network, NONE, workload.shape, 1.0).sites.values())
        for network in networks
    }
    distinct = sorted({shape for shapes in site_shapes.values() for shape in shapes})
    brief = sampling.model_copy(update={"seconds": SITE_BUDGET_SHARE * sampling.seconds})

    def time_site(shape: Shape) -> TimingGroup:
        context.progress(distinct.index(shape) / len(distinct))
        bench = Bench(context, workload.model_copy(update={"shape": shape}), brief)
        features = cache(lambda: bench.tensor(shape))
        builders = bench.block_builders(blocks, tuned, features)
        # The image is padded by some networks; the padded size is a whole multiple of a site's.
        step = max(1, round(workload.shape[2] / shape[2]))
        prior = bench.tensor((shape[0], 1, step * shape[2], step * shape[3]))
        builders[RESIZE] = lambda: partial(fit_prior, prior, features())
        return bench.measure(builders, memory=False)

    groups = [time_site(shape) for shape in distinct]
    return SiteTimings(site_shapes=site_shapes, groups=groups, prior_ms=_prior_ms(workload.shape))


def _prior_ms(shape: Shape) -> float:
    """On a phantom slice with a lesion. Timed apart, since OpenCV's threads disturb torch's."""
    slices = (full for scan in phantom_source().scans for full in full_slices(scan, None))
    sample = next(full for full in slices if full.lesion.mean() > 0.02)
    image = cv2.resize(sample.image, shape[:1:-1])
    lung = cv2.resize(sample.lung.astype("uint8"), shape[:1:-1]) > 0
    timings = time_calls({"prior": lambda: shape_prior(image, lung)}, 0.1, "cpu")
    return shape[0] * timings.median_ms("prior")
