"""Each variant's gain over each of its baselines, and the one verdict that they add up to."""

from dataclasses import replace
from functools import cached_property

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.differences import Difference, Pair, family_of, lasting_difference
from fambench.analysis.intervals import Family
from fambench.records.results import Described
from fambench.records.scores import Metric
from fambench.records.variant import BASELINE, PRIOR_INPUT, Variant

WITHOUT_PRIOR_INPUT = (
    "no network was trained with the prior as an input, which may explain the gain"
)


class Gains:
    def __init__(
        self, rows: dict[tuple[str, Variant], TrainedRow], blocks: dict[Variant, Described]
    ) -> None:
        self.rows, self.blocks = rows, blocks
        self.networks = list(dict.fromkeys(network for network, _ in rows))
        self.variants = list(dict.fromkeys(variant for _, variant in rows))
        # Those in which the baseline is trained.
        self.ranked_networks = [n for n in self.networks if rows[n, BASELINE].status == "ok"]
        self._families: dict[str | None, Family] = {}
        self._found: dict[tuple[Variant, Variant, str | None], Difference] = {}

    @property
    def metric(self) -> Metric:
        return next(iter(self.rows.values())).scoring.headline

    def baselines_of(self, variant: Variant) -> list[Variant]:
        """No attention comes first. A control is also held against the block that it explains."""
        own, others = self.blocks[variant.but(control=None)], [variant.but(control=None)]
        if not variant.control:
            others = [
                each
                for each, b in self.blocks.items()
                if b.is_baseline and b.replace == own.replace
            ]
            others += [PRIOR_INPUT] if own.takes_prior else []
        wanted = dict.fromkeys([BASELINE, *others])
        return [each for each in wanted if each != variant and each in self.variants]

    @cached_property
    def comparisons(self) -> int:
        """In the tables: those within each network, and each block's mean over several."""
        counts = {v: len(self.baselines_of(v)) for v in self.variants if self._is_applicable(v)}
        overall = sum(
            n for v, n in counts.items() if not v.control and not self.blocks[v].is_baseline
        )
        return max(
            1, len(self.networks) * sum(counts.values()) + (overall if self.networks[1:] else 0)
        )

    def _is_applicable(self, variant: Variant) -> bool:
        return any(self.rows[n, variant].status != "not applicable" for n in self.networks)

    def family(self, network: str | None) -> Family:
        if network not in self._families:
            networks = [network] if network else self.ranked_networks
            rows = [[self.rows[n, variant] for n in networks] for variant in self.variants]
            self._families[network] = family_of(self.comparisons, rows, self.metric)
        return self._families[network]

    def pairs(
        self, variant: Variant, baseline: Variant, networks: list[str] | None = None
    ) -> list[Pair]:
        keys = (((n, variant), (n, baseline)) for n in networks or self.networks)
        return [(self.rows[a], self.rows[b]) for a, b in keys if a in self.rows and b in self.rows]

    def over(self, baseline: Variant, variant: Variant, network: str | None = None) -> Difference:
        """In the headline metric, in one network or averaged over all."""
        if (key := (baseline, variant, network)) not in self._found:
            self._found[key] = self._over(*key)
        return self._found[key]

    def _over(self, baseline: Variant, variant: Variant, network: str | None) -> Difference:
        if not self.rows:
            return Difference(None, reason="nothing was trained")
        pairs = self.pairs(variant, baseline, [network] if network else self.ranked_networks)
        found = lasting_difference(pairs, self.family(network), self.metric)
        # A mean that leaves out the networks in which a block failed would flatter it.
        for who, name in ((variant, "it"), (baseline, "its baseline")):
            failed = [n for n in self.ranked_networks if self.rows[n, who].status != "ok"]
            if failed and not network and found.value is not None:
                reason = f"{name} did not train in {', '.join(failed)}"
                return Difference(found.value, reason=reason, networks=found.networks)
        return found

    def overall(self, variant: Variant, network: str | None = None) -> Difference:
        """The gain over no attention. It is `better` only if it is so against every baseline."""
        found = self.over(BASELINE, variant, network)
        if found.verdict != "better" or variant.control:
            return found
        if self.blocks[variant].takes_prior and PRIOR_INPUT not in self.variants:
            return replace(found, verdict="unresolved", reason=WITHOUT_PRIOR_INPUT)
        for baseline in self.baselines_of(variant)[1:]:
            if (other := self.over(baseline, variant, network)).verdict != "better":
                return replace(other, value=found.value, estimate=found.estimate, against=baseline)
        return found
