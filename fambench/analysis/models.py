"""One network with one variant: its cost and its score, all of the same model."""

from dataclasses import dataclass

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.differences import Difference
from fambench.analysis.findings import Findings
from fambench.analysis.latency import Latency
from fambench.analysis.standing import Standing, standing_of
from fambench.records.counts import Counted
from fambench.records.results import Cell
from fambench.records.variant import BASELINE, Variant


@dataclass(frozen=True)
class Model:
    """As it was trained or, in a run without training, as it was counted and timed."""

    findings: Findings
    network: str
    variant: Variant

    @property
    def row(self) -> TrainedRow | None:
        return self.findings.row(self.network, self.variant)

    @property
    def count_cell(self) -> Cell | None:
        cells = self.findings.trained_counts if self.row else self.findings.network_counts
        return cells.get((self.network, self.variant))

    @property
    def counted(self) -> Counted | None:
        return self.count_cell and self.count_cell.result(Counted)

    @property
    def latencies(self) -> list[Latency]:
        """For each workload, the first being the one that tables lead with."""
        findings = self.findings
        cells = findings.trained_timings if self.row else findings.results.of_kind("time-network")
        # A control that only changes the prior's values runs the block's own network.
        variant = (
            self.variant if self.variant.block == BASELINE.block else self.variant.but(control=None)
        )
        return [findings.latency(variant, cell) for cell in cells if cell.network == self.network]

    @property
    def latency(self) -> Latency:
        return next(iter(self.latencies), Latency(None, self.variant, False))

    @property
    def baseline(self) -> "Model":
        return Model(self.findings, self.network, BASELINE)

    def count(self, quantity: str) -> int | None:
        return self.counted and int(getattr(self.counted.counts, quantity))

    def added(self, quantity: str) -> int | None:
        ours, bare = self.count(quantity), self.baseline.count(quantity)
        return None if ours is None or bare is None else ours - bare

    @property
    def gain(self) -> Difference | None:
        is_compared = self.row and self.variant != BASELINE
        return self.findings.gains.overall(self.variant, self.network) if is_compared else None

    @property
    def standing(self) -> Standing:
        trained = self.row.standing if self.row else None
        return standing_of(
            [trained, self.count_cell and self.count_cell.absence, self.latency.absence]
        )


def models_of(findings: Findings) -> list[Model]:
    keys = list(findings.trained) or [(n, v) for n in findings.networks for v in findings.blocks]
    return [Model(findings, network, variant) for network, variant in keys]
