"""A run's records, indexed and compared. Tables, figures and claims all read from here."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from fambench.analysis.accuracy import TrainedRow, floor_scores, trained_rows
from fambench.analysis.convergence import Convergence, convergence
from fambench.analysis.gains import Gains
from fambench.analysis.latency import Latency, site_estimate, was_busy
from fambench.analysis.standing import Standing, standing_of
from fambench.records.base import Absence, Shape
from fambench.records.counts import Counted
from fambench.records.lung_ct import lung_scoring
from fambench.records.results import Cell, Environment, Results
from fambench.records.scores import Metric
from fambench.records.timing import Ceilings, Interval, SiteTimings, TimingGroup
from fambench.records.variant import BASELINE, PRIOR_INPUT, Variant


class Findings:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.suite, self.data = results.suite, results.data
        self.blocks = {block.variant: block for block in results.blocks}
        self.networks = {network.name: network for network in results.networks}
        self.attention = [
            variant for variant, block in self.blocks.items() if not block.is_baseline
        ]
        self.block_counts = {cell.variant: cell for cell in results.of_kind("count-block")}
        self.network_counts = {
            (cell.network, cell.variant): cell for cell in results.of_kind("count-network")
        }
        self.trained_counts = {
            (cell.network, cell.variant): cell for cell in results.of_kind("count-trained")
        }
        self.trained_timings = results.of_kind("time-trained")
        # The first workload of each is the one that the tables lead with.
        self.block_timing = next(iter(results.of_kind("time-blocks")), None)
        self.network_timings = {str(c.network): c for c in results.of_kind("time-network")[::-1]}
        self.site_cells = results.of_kind("time-sites")
        self.ceilings = next((c.result(Ceilings) for c in results.of_kind("ceilings")), None)
        self.floors = floor_scores(results)
        self.trained = trained_rows(results, self.floors)
        self.gains = Gains(self.trained, self.blocks)

    def counted(self, network: str, block: Variant) -> Counted | None:
        cell = self.network_counts.get((network, block))
        return cell.result(Counted) if cell else None

    def added(self, network: str, block: Variant, quantity: str) -> int | None:
        """Exactly what the block adds to the network without attention."""
        ours, bare = self.counted(network, block), self.counted(network, BASELINE)
        if not (ours and bare):
            return None
        return int(getattr(ours.counts, quantity) - getattr(bare.counts, quantity))

    def network_group(self, network: str) -> TimingGroup | None:
        cell = self.network_timings.get(network)
        return cell.result(TimingGroup) if cell else None

    def site_cell(self, image: Shape | None = None) -> Cell | None:
        at = (c for c in self.site_cells if c.workload and image in (None, c.workload.shape))
        return next(at, None)

    def estimated_ms(
        self, network: str, block: Variant, image: Shape | None = None, tuned: bool = False
    ) -> Interval | Absence | None:
        cell = self.site_cell(image)
        sites = cell.result(SiteTimings) if cell else None
        if sites is None or block == BASELINE:
            return cell.absence if cell else None
        if not any(block in group.variants for group in sites.groups):
            return None  # it has sites of its own
        variant = block.but(backend="tuned") if tuned else block
        return site_estimate(sites, network, variant, self.blocks[block].takes_prior)

    def backend_of(self, block: Variant, asked: str | None) -> str | None:
        if block.backend:
            return block.backend
        stays_plain = block in self.blocks and self.blocks[block].stays_plain
        return "plain" if asked == "tuned" and stays_plain else asked

    def latency(self, variant: Variant, cell: Cell | None) -> Latency:
        block = self.blocks.get(variant.but(backend=None))
        return Latency(cell, variant, variant == PRIOR_INPUT or bool(block and block.takes_prior))

    def latency_in(self, network: str, variant: Variant) -> Latency:
        return self.latency(variant, self.network_timings.get(network))

    @property
    def all_latencies(self) -> Iterator[Latency]:
        """Every variant of every group of blocks or whole networks, sweeps included."""
        kinds = ("time-blocks", "time-network", "time-trained")
        for cell in (cell for kind in kinds for cell in self.results.of_kind(kind)):
            group = cell.result(TimingGroup)
            timed = filter(group.has, group.variants) if group else ()
            for variant in dict.fromkeys(
                [*(self.blocks if cell.network else self.attention), *timed]
            ):
                yield self.latency(variant, cell)

    def standing(self, network: str | None, variant: Variant) -> Standing:
        """Of a block in a network or, without one, alone."""
        count, time = self.block_counts.get(variant), self.block_timing
        parts: dict[str, object] = {"count": count, "time": time}
        row = self.row(network, variant) if network else None
        if network:
            count, time = (
                self.network_counts.get((network, variant)),
                self.network_timings.get(network),
            )
            parts = {"count": count, "time": time, "train": row}
        return standing_of(
            [
                row.standing if row else None,
                count and count.absence,
                self.latency(variant, time).absence,
            ],
            count and count.result(Counted),
            [part for part, found in parts.items() if not found],
        )

    @property
    def metric_names(self) -> list[str]:
        """A run without training has the default task's columns, left empty."""
        return [metric.name for metric in (self.results.scoring or lung_scoring(False)).metrics]

    @property
    def metric(self) -> Metric:
        assert self.results.scoring
        return self.results.scoring.headline

    def row(self, network: str, name: Variant) -> TrainedRow | None:
        return self.trained.get((network, name))

    def environment_of(self, *cells: Cell | None) -> Environment:
        """Cells may have run on a cluster, and not on the machine that planned them."""
        found = (cell.outcome.environment for cell in cells if cell and cell.outcome)
        return next(filter(None, found), self.results.environment)

    @property
    def timed_while_busy(self) -> bool:
        return was_busy(self.results.cells)

    def hardware_of(self, cells: Iterable[Cell | None]) -> str:
        """Every kind of machine, since a cluster or a resumed run may mix them."""
        return " and ".join(self._kinds_of_hardware(cells) or [self.results.environment.hardware])

    def _kinds_of_hardware(self, cells: Iterable[Cell | None]) -> list[str]:
        found = (
            cell.outcome.environment for cell in cells if cell and cell.outcome and not cell.absence
        )
        return sorted({environment.hardware for environment in found if environment})

    @cached_property
    def timing_hardware(self) -> str:
        return self.hardware_of(cell for cell in self.results.cells if cell.workload)

    @cached_property
    def is_trained_on_one_kind(self) -> bool:
        return len(self._kinds_of_hardware(self.results.of_kind("train"))) < 2

    @cached_property
    def timing_environment(self) -> Environment:
        return self.environment_of(*(cell for cell in self.results.cells if cell.workload))

    def convergence(self, network: str, variant: Variant) -> Convergence:
        """Seconds are left out where more than the block could have changed them."""
        rows = [self.trained[network, each] for each in self.gains.variants]
        runs = [run for row in rows for run in row.runs.values()]
        ways = {(run.recipe.channels_last, run.recipe.cuda_graph) for run in runs}
        is_alike = self.is_trained_on_one_kind and len(ways) < 2
        found = convergence(self.trained[network, variant], rows)
        if is_alike and not any(run.shared_device for run in runs):
            return found
        return replace(found, seconds_to_target=None)

    @cached_property
    def training_environment(self) -> Environment:
        return self.environment_of(*self.results.of_kind("train"))

    @property
    def score_kind(self) -> str | None:
        if not (scoring := self.results.scoring):
            return None
        return f"mean over {scoring.unit}s" if scoring.unit else "pooled"

    @property
    def is_lung_ct(self) -> bool:
        """A run without data has the shapes of the lung CT case study."""
        return self.data is None or self.data.task == "lung-ct"

    @property
    def data_label(self) -> str | None:
        if not self.data:
            return None
        return "synthetic phantom" if self.data.synthetic else self.data.name
