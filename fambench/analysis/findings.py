"""A run's records, indexed and compared. Tables, figures and claims all read from here."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from fambench.analysis import paper
from fambench.analysis.accuracy import TrainedRow, floor_scores, trained_rows
from fambench.analysis.convergence import Convergence, convergence
from fambench.analysis.differences import Difference, Pair, paired_difference
from fambench.analysis.latency import site_estimate, was_busy
from fambench.records.base import Absence, Shape
from fambench.records.counts import Counted
from fambench.records.results import BASELINE, Cell, Environment, Results
from fambench.records.timing import Ceilings, Interval, SiteTimings, TimingGroup, tuned_variant


class Findings:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.suite, self.data = results.suite, results.data
        self.blocks = {block.name: block for block in results.blocks}
        self.networks = {network.name: network for network in results.networks}
        self.attention = [name for name in self.blocks if name != BASELINE]
        self.block_counts = {str(cell.block): cell for cell in results.of_kind("count-block")}
        self.network_counts = {
            (str(cell.network), str(cell.block)): cell for cell in results.of_kind("count-network")
        }
        # The first workload of each is the one that the tables lead with.
        self.block_timing = next(iter(results.of_kind("time-blocks")), None)
        self.network_timings = {str(c.network): c for c in results.of_kind("time-network")[::-1]}
        self.site_cells = results.of_kind("time-sites")
        self.ceilings = next((c.result(Ceilings) for c in results.of_kind("ceilings")), None)
        self.floors = floor_scores(results)
        self.trained = trained_rows(results, self.floors)
        self.trained_networks = list(dict.fromkeys(network for network, _ in self.trained))
        self.trained_names = list(dict.fromkeys(name for _, name in self.trained))

    def counted(self, network: str, block: str) -> Counted | None:
        cell = self.network_counts.get((network, block))
        return cell.result(Counted) if cell else None

    def added(self, network: str, block: str, quantity: str) -> int | None:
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
        self, network: str, block: str, image: Shape | None = None, tuned: bool = False
    ) -> Interval | Absence | None:
        cell = self.site_cell(image)
        sites = cell.result(SiteTimings) if cell else None
        if sites is None or block == BASELINE:
            return cell.hole if cell else None
        variant = tuned_variant(block) if tuned else block
        return site_estimate(sites, network, variant, self.blocks[block].takes_prior)

    def backend_of(self, block: str, asked: str | None) -> str | None:
        stays_plain = block in self.blocks and self.blocks[block].stays_plain
        return "plain" if asked == "tuned" and stays_plain else asked

    def standard(self, name: str) -> str:
        """The name that a built-in block with default options has in this run; empty if none."""
        return next((each.name for each in self.blocks.values() if each.standard_name == name), "")

    def printed(self, network: str, block: str) -> paper.Printed | None:
        key = self.networks[network].standard_name, self.blocks[block].standard_name
        return paper.TABLE3.get((str(key[0]), str(key[1])))

    def pairs(self, name: str, baseline: str, networks: list[str] | None = None) -> list[Pair]:
        keys = (((n, name), (n, baseline)) for n in networks or self.trained_networks)
        return [
            (self.trained[a], self.trained[b]) for a, b in keys if {a, b} <= self.trained.keys()
        ]

    def baselines_of(self, name: str) -> list[str]:
        """Every row is held against no attention, and a control also against what it explains."""
        cell = self.trained[self.trained_networks[0], name].cells[0]
        takers = [block.name for block in self.blocks.values() if block.takes_prior]
        explained = takers if cell.control == "prior-input" else [str(cell.block)]
        return [baseline for baseline in dict.fromkeys([BASELINE, *explained]) if baseline != name]

    @cached_property
    def comparisons(self) -> int:
        """Of DSC in the tables: those within each network, and each block's mean over several."""
        networks = len(self.trained_networks)
        within = sum(len(self.baselines_of(name)) for name in self.trained_names)
        return max(1, networks * within + (networks > 1) * len(self.attention))

    def gain(self, name: str, network: str | None = None, baseline: str = BASELINE) -> Difference:
        """In DSC, in one network or averaged over all."""
        if not self.data:
            return Difference(None, reason="nothing was trained")
        pairs = self.pairs(name, baseline, [network] if network else None)
        found = paired_difference(pairs, self.data, self.comparisons)
        # A mean that leaves out the networks in which a block failed would flatter it.
        failed = [n for n in self.ranked_networks if self.trained[n, name].status != "ok"]
        if failed and not network and found.value is not None:
            return Difference(found.value, None, f"not ok in {', '.join(failed)}", found.networks)
        return found

    @cached_property
    def ranked_networks(self) -> list[str]:
        """Those in which the baseline is trained."""
        return [n for n in self.trained_networks if self.trained[n, BASELINE].status == "ok"]

    def row(self, network: str, name: str) -> TrainedRow | None:
        return self.trained.get((network, name))

    def environment_of(self, *cells: Cell | None) -> Environment:
        """Cells may have run on a cluster, and not on the machine that planned them."""
        found = (cell.outcome.environment for cell in cells if cell and cell.outcome)
        return next(filter(None, found), self.results.environment)

    @property
    def timed_while_busy(self) -> bool:
        return was_busy(self.results.cells)

    def hardware_of(self, cells: Iterable[Cell]) -> list[str]:
        """Every kind of machine, since a cluster or a resumed run may mix them."""
        found = (cell.outcome.environment for cell in cells if cell.outcome and not cell.hole)
        kinds = {environment.hardware for environment in found if environment}
        return sorted(kinds) or [self.results.environment.hardware]

    @cached_property
    def timing_hardware(self) -> str:
        timed = (cell for cell in self.results.cells if cell.kind.startswith("time-"))
        return " and ".join(self.hardware_of(timed))

    @cached_property
    def is_trained_on_one_kind(self) -> bool:
        return len(self.hardware_of(self.results.of_kind("train"))) == 1

    @cached_property
    def timing_environment(self) -> Environment:
        return self.environment_of(self.block_timing, *self.network_timings.values())

    def convergence(self, network: str, name: str) -> Convergence:
        """Seconds are left out where more than the block could have changed them."""
        rows = self.trained[network, name], self.trained[network, BASELINE]
        layouts = {run.recipe.channels_last for row in rows for run in row.runs.values()}
        found, is_alike = convergence(*rows), self.is_trained_on_one_kind and len(layouts) < 2
        return found if is_alike else replace(found, seconds_to_baseline=None)

    @cached_property
    def training_environment(self) -> Environment:
        return self.environment_of(*self.results.of_kind("train"))

    @property
    def dsc_kind(self) -> str | None:
        if not self.data:
            return None
        return "mean over patients" if self.data.patients else "pooled"

    @property
    def data_label(self) -> str | None:
        if not self.data:
            return None
        return "synthetic phantom" if self.data.synthetic else self.data.name
