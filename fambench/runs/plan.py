"""From a suite to its cells. A key covers everything that decides the cell's result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from itertools import product
from typing import Any

import torch

from fambench.attention.spec import BlockSpec
from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.errors import InputError
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.checks import Case
from fambench.records.counts import PEERS, OpCounts
from fambench.records.keys import code_version, key_of
from fambench.records.results import Cell, Kind, Result
from fambench.records.suite import MAX_SEEDS, PAPER_BLOCK_SHAPE, PAPER_IMAGE_SHAPE, Suite
from fambench.records.timing import Workload
from fambench.records.training import Control, Recipe
from fambench.runs import estimates
from fambench.runs.check import check_block
from fambench.runs.count_cells import count_block, count_network
from fambench.runs.job import Context, Estimate, Job, Phase
from fambench.runs.lineup import Lineup, block_takes_prior
from fambench.runs.subjects import counted_network
from fambench.runs.time_cells import SITE_BUDGET_SHARE, time_blocks, time_network, time_sites
from fambench.runs.train_cells import train_cell
from fambench.timing.ceilings import measure_ceilings
from fambench.training.metrics import measure_floors
from fambench.training.train import Experiment

MAX_CELLS = 20_000
AUDITED_BLOCKS = ("se", "cbam", "fam")
AUDITED_SHAPES = (PAPER_BLOCK_SHAPE, (1, 16, *PAPER_IMAGE_SHAPE[2:]))
MODELS = ("attention", "networks", "runs/subjects.py")
CODE = {
    "check": ("attention", "runs/check.py"),
    "count": (*MODELS, "counting", "runs/count_cells.py"),
    "time": (*MODELS, "backends", "timing", "runs/time_cells.py"),
    "train": (*MODELS, "backends", "training"),
}


@dataclass(frozen=True)
class Target:
    """Where cells will run. Times are kept apart by `machine`; training only by `device`."""

    device: str
    machine: object
    threads: int


@dataclass(frozen=True)
class Planner:
    suite: Suite
    lineup: Lineup
    target: Target

    def jobs(self, data: PreparedData | None, splits: list[Split]) -> list[Job]:
        only = self.suite.only
        jobs = [
            *(self._counting() if "count" in only else ()),
            *(self._timing() if "time" in only else ()),
            *(self._training(data, splits) if data else ()),
        ]
        return [*self._checks(jobs), *jobs]

    @property
    def trains(self) -> bool:
        return "train" in self.suite.only and bool(self._trained_networks())

    def require_within_limit(self) -> None:
        """By arithmetic alone, so that a huge plan is refused before it is made."""
        suite, blocks, networks = self.suite, len(self.lineup.blocks), len(self.lineup.networks)
        train, time, sweep = suite.train, suite.time, suite.time.sweep
        shapes = (len(sweep.batches) or 1) * (len(sweep.channels) or 1) * (len(sweep.sizes) or 1)
        parts = {
            "count": blocks * (networks + 1),
            "time": len(time.precisions) * (shapes * len(time.modes) + networks),
            "train": len(self._rows()) * len(self._trained_networks()) * train.seeds * train.folds,
        }
        if (cells := sum(parts[part] for part in set(suite.only))) > MAX_CELLS:
            raise InputError(
                f"This run has {cells:,} cells, over the limit of {MAX_CELLS:,}. Use fewer "
                "seeds, folds, blocks or networks, or split it into several runs."
            )

    def _job(
        self,
        kind: Kind,
        phase: Phase,
        decided_by: list[Any],
        work: Callable[[Context], Result],
        estimate: Callable[[], Estimate],
        needs: dict[str, list[Case]] | None = None,
        threads: int | None = 1,
        **labels: Any,
    ) -> Job:
        release = torch.__version__.partition("+")[0]
        key = key_of(kind, decided_by, code_version(*CODE[phase]), release)
        return Job(
            Cell(key=key, kind=kind, **labels),
            phase,
            work,
            estimate,
            threads,
            self.suite.tf32,
            self.suite.checkpoint_seconds,
            needs or {},
        )

    def _counting(self) -> Iterator[Job]:
        settings, shape = self.suite.count, self.suite.block_shape
        peers = settings.peers and [version(name) for name in PEERS if name != "thop"]
        audited = product(map(BlockSpec.parse, AUDITED_BLOCKS), AUDITED_SHAPES)
        alone: list[tuple[Kind, BlockSpec, Shape, Any]] = [
            *(("count-block", block, shape, peers) for block in self.lineup.blocks[1:]),
            *(("audit", block, at, False) for block, at in audited if settings.audit),
        ]
        for kind, block, at, with_peers in alone:
            yield self._job(
                kind,
                "count",
                [block.fingerprint, at, with_peers],
                _without_context(count_block, block, at, bool(with_peers)),
                lambda: Estimate(0.3),
                _needs([block], lambda at=at: [at]),  # type: ignore[misc]
                block=block.name,
                shape=at,
            )
        image, width = settings.network_shape, settings.network_width
        for network, block in product(self.lineup.networks, self.lineup.blocks):
            yield self._job(
                "count-network",
                "count",
                [network.fingerprint, block.fingerprint, image, width, peers],
                _without_context(count_network, network, block, image, width, settings.peers),
                lambda: Estimate(1.0, 1e9, 100_000),
                _site_needs([block], network, image, width),
                network=network.name,
                block=block.name,
                shape=image,
            )

    def _timing(self) -> Iterator[Job]:
        suite, settings, target = self.suite, self.suite.time, self.target
        blocks, networks, sampling = self.lineup.blocks, self.lineup.networks, settings.sampling
        threads, alone = sampling.threads or target.threads, blocks[1:]
        group = [(block.name, block.fingerprint) for block in blocks]
        common = [target.machine, threads, sampling, suite.tf32]
        job = partial(self._job, phase="time", threads=sampling.threads)
        cost: dict[str, Any] = {"device": target.device, "threads": threads}
        variants = len(alone) * (1 + settings.tuned) + 1

        if settings.ceilings:
            yield job(
                "ceilings",
                decided_by=common,
                work=lambda context: measure_ceilings(context.device, sampling.seconds / 2),
                estimate=lambda: Estimate(2, 1.5e9),
            )
        if alone and settings.blocks_alone:
            shapes = settings.sweep.shapes(suite.block_shape)
            for shape, precision, mode in product(shapes, settings.precisions, settings.modes):
                work = Workload(shape=shape, precision=precision, mode=mode, backend=suite.backend)
                yield job(
                    "time-blocks",
                    decided_by=[*common, group, work, settings.tuned],
                    work=_with_context(time_blocks, alone, work, sampling, settings.tuned),
                    estimate=partial(
                        estimates.block_timing, [shape], variants, sampling.seconds, **cost
                    ),
                    needs=_needs(alone, lambda shape=shape: [shape], mode != "inference"),  # type: ignore[misc]
                    workload=work,
                )

        on_cpu = target.device == "cpu"
        image = (on_cpu and settings.cpu_network_shape) or settings.network_shape
        width = (on_cpu and settings.cpu_network_width) or settings.network_width
        for network, precision, mode in product(
            networks, settings.precisions, settings.network_modes
        ):
            work = Workload(shape=image, precision=precision, mode=mode, backend=suite.backend)
            yield job(
                "time-network",
                decided_by=[*common, group, work, network.fingerprint, width],
                work=_with_context(time_network, network, blocks, width, work, sampling),
                estimate=lambda network=network: estimates.network_timing(  # type: ignore[misc]
                    _bare(network, image, width)[0], len(blocks), sampling.seconds, **cost
                ),
                needs=_site_needs(alone, network, image, width, mode != "inference"),
                network=network.name,
                workload=work,
            )

        # Also at the size of a full-width timing, which then checks the estimate.
        images = dict.fromkeys([settings.network_shape, *[image] * (width == 1)])
        for at in images if settings.sites and alone and networks else ():
            work = Workload(shape=at, precision=settings.precisions[0], backend=suite.backend)

            def sites(at: Shape = at) -> list[Shape]:
                return sorted({s for network in networks for s in _bare(network, at, 1.0)[1]})

            named = [(network.name, network.fingerprint) for network in networks]
            yield job(
                "time-sites",
                decided_by=[*common, group, work, named, settings.tuned],
                work=_with_context(time_sites, networks, alone, work, sampling, settings.tuned),
                estimate=lambda sites=sites: estimates.block_timing(  # type: ignore[misc]
                    sites(), variants, SITE_BUDGET_SHARE * sampling.seconds, **cost
                ),
                needs=_needs(alone, sites),
                workload=work,
            )

    def _trained_networks(self) -> list[NetworkSpec]:
        names = self.suite.train.networks
        if names is None:
            return self.lineup.networks
        named = [self.lineup.network_named(name, "train.networks") for name in names]
        return [network for network in self.lineup.networks if network in named]

    def _rows(self) -> list[tuple[BlockSpec, Control | None]]:
        blocks = self.lineup.blocks
        rows: list[tuple[BlockSpec, Control | None]] = [(block, None) for block in blocks]
        for control in dict.fromkeys(self.suite.train.controls):
            owners = blocks[:1] if control == "prior-input" else filter(block_takes_prior, blocks)
            rows += [(block, control) for block in owners]
        return rows

    def _training(self, data: PreparedData, splits: list[Split]) -> Iterator[Job]:
        own_recipes = {
            network.name: recipe
            for name, recipe in self.suite.train.per_network.items()
            if (network := self.lineup.network_named(name, "train.per_network"))
        }
        settings = self.suite.train.model_copy(update={"per_network": own_recipes})
        rows = self._rows()
        for fold, split in enumerate(splits):
            sample = [data.summary.key, key_of(split.test.tolist())]
            yield self._job(
                "floors",
                "train",
                sample,
                _without_context(measure_floors, data, split),
                lambda: Estimate(0.5),
                fold=fold,
            )
            for network in self._trained_networks():
                recipe = settings.recipe_for(network.name, len(split.train))
                recipe = recipe.model_copy(update={"width": network.actual_width(recipe.width)})
                for (block, control), seed in product(rows, range(settings.seeds)):
                    # The intervals take the folds' runs to be independent, so each has its own seed.
                    drawn = seed + MAX_SEEDS * fold
                    experiment = Experiment(network, block, recipe, data, split, drawn, control)
                    yield self._train_job(experiment, sample, seed, fold)

    def _train_job(self, experiment: Experiment, sample: list[str], seed: int, fold: int) -> Job:
        network, block, recipe = experiment.network, experiment.block, experiment.recipe
        shape, device = (recipe.batch, 1, *experiment.data.summary.size), self.target.device
        keep_weights, pictured = self.suite.train.save_weights, seed == fold == 0
        models = [network.fingerprint, block.fingerprint, experiment.control, experiment.seed]
        # The paper's own blocks are known to be linear in their pixels.
        sites = (
            []
            if block.source in ("none", *AUDITED_BLOCKS)
            else _bare(network, shape, recipe.width)[1]
        )
        cases = (_site_needs([block], network, shape, recipe.width, mode) for mode in (True, False))
        needs = [case for by_block in cases for case in by_block.get(block.name, [])]
        return self._job(
            "train",
            "train",
            [*sample, *models, recipe, device, self.suite.tf32],
            _with_context(train_cell, experiment, sites, pictured, keep_weights),
            partial(_training_estimate, network, shape, recipe, not block.is_none, device),
            {block.name: needs} if needs else {},
            recipe.threads,
            network=network.name,
            block=block.name,
            shape=shape,
            recipe=recipe,
            control=experiment.control,
            seed=seed,
            fold=fold,
        )

    def _checks(self, jobs: list[Job]) -> Iterator[Job]:
        """Training is checked apart, so that a crash in backward blocks nothing else."""
        needed: dict[tuple[str, bool], dict[Case, None]] = {}
        for name, cases in (need for job in jobs for need in job.needs.items()):
            for case in cases:
                needed.setdefault((name, case.training), {})[case] = None
        blocks = {block.name: block for block in self.lineup.blocks}
        for (name, _), distinct in needed.items():
            block, cases = blocks[name], list(distinct)
            yield self._job(
                "check",
                "check",
                [block.fingerprint, cases],
                lambda context, block=block, cases=cases: check_block(
                    block, cases, context.progress
                ),  # type: ignore[misc]
                lambda: Estimate(2),
                {name: cases},
                block=name,
            )


def _with_context(work: Callable[..., Result], *arguments: Any) -> Callable[[Context], Result]:
    return lambda context: work(context, *arguments)


def _without_context(work: Callable[..., Result], *arguments: Any) -> Callable[[Context], Result]:
    return lambda _: work(*arguments)


def _needs(
    blocks: list[BlockSpec],
    shapes: Callable[[], list[Shape]],
    training: bool = False,
    narrowed: bool = False,
) -> dict[str, list[Case]]:
    """Built-in blocks with their default options are checked by our own tests."""
    return {
        block.name: [
            Case(shape=s, training=training, narrowed=narrowed) for s in dict.fromkeys(shapes())
        ]
        for block in blocks
        if block.options or not block.is_built_in
    }


def _site_needs(
    blocks: list[BlockSpec],
    network: NetworkSpec,
    image: Shape,
    width: float,
    training: bool = False,
) -> dict[str, list[Case]]:
    narrowed = network.actual_width(width) < 1
    return _needs(blocks, lambda: _bare(network, image, width)[1], training, narrowed)


@cache
def _bare(network: NetworkSpec, image: Shape, width: float) -> tuple[OpCounts, list[Shape]]:
    """The counts and site shapes of a network without attention."""
    counted = counted_network(network, BlockSpec.parse("none"), image, width)
    return counted.counts, list(counted.sites.values())


def _training_estimate(
    network: NetworkSpec, shape: Shape, recipe: Recipe, has_block: bool, device: str
) -> Estimate:
    return estimates.training(_bare(network, shape, recipe.width)[0], recipe, has_block, device)
