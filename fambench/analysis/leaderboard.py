"""What each block costs and gains, averaged over the networks."""

from dataclasses import dataclass

from fambench.analysis.accuracy import mean_of
from fambench.analysis.differences import Difference
from fambench.analysis.findings import Findings
from fambench.analysis.models import Model
from fambench.records.results import Cell
from fambench.records.timing import Interval, SiteTimings, TimingGroup, Workload
from fambench.records.variant import BASELINE, Variant


@dataclass(frozen=True)
class TrainedCost:
    """What a block adds to the models whose gain is given, as a mean over the networks."""

    added_params: float | None
    added_macs: float | None
    # With the making of the prior, for a block that takes it.
    added_ms: float | None


@dataclass(frozen=True)
class Entry:
    block: Variant
    trained: TrainedCost
    # The rest of the costs are those of the networks as they were counted and timed.
    added_params: float | None
    added_operations: float | None
    is_lower_bound: bool
    added_ms: float | None  # with the shape prior, for a block that takes it
    prior_ms: float | None
    peak_bytes: int | None
    gain: Difference
    # Whether the gain covers every network that the costs do.
    is_complete: bool


@dataclass(frozen=True)
class Leaderboard:
    """Ranked by gain."""

    entries: list[Entry]
    time_is_estimate: bool
    time_cells: list[Cell]
    front: set[Variant]
    networks: list[str]

    @property
    def workload(self) -> Workload | None:
        return self.time_cells[0].workload if self.time_cells else None


def leaderboard(findings: Findings) -> Leaderboard:
    networks = findings.gains.ranked_networks or list(findings.networks)
    groups = [findings.network_group(network) for network in networks]
    whole = [group for group in groups if group and (group.width == 1 or not findings.is_lung_ct)]
    site_cell = findings.site_cell()
    # A difference of whole networks that is lost in their noise says less than the estimate does.
    is_measured = len(whole) == len(groups) > 0 and (not site_cell or all(map(_is_resolved, whole)))
    source = whole[0] if is_measured else site_cell.result(SiteTimings) if site_cell else None
    cells = [findings.network_timings.get(n) for n in networks] if is_measured else [site_cell]
    prior_ms = source.prior_ms if source else None
    entries = [
        _entry(findings, networks, block, is_measured, prior_ms) for block in findings.attention
    ]
    entries.sort(
        key=lambda entry: (
            not entry.is_complete,
            entry.gain.value is None,
            -(entry.gain.value or 0),
        )
    )
    # Only a gain that is established earns a place, and only against the same model's cost.
    points = {BASELINE: (0.0, 0.0)} | {
        entry.block: (entry.trained.added_ms, entry.gain.value)
        for entry in entries
        if entry.gain.verdict == "better"
        and entry.gain.value
        and entry.trained.added_ms is not None
    }
    front = pareto_front(points)
    return Leaderboard(entries, not is_measured, list(filter(None, cells)), front, networks)


def _is_resolved(group: TimingGroup) -> bool:
    timings = group.timings
    if not (timings and group.has(BASELINE)) or timings.is_starved or timings.gpu_was_shared:
        return False
    blocks = [each for each in group.variants if each != BASELINE and group.has(each)]
    return all(timings.added_ms(block, BASELINE).low > 0 for block in blocks)


def pareto_front(points: dict[Variant, tuple[float, float]]) -> set[Variant]:
    """Those that nothing beats on both cost and gain."""
    rivals = points.values()
    return {
        name
        for name, (cost, gain) in points.items()
        if not any(c <= cost and g >= gain and (c, g) != (cost, gain) for c, g in rivals)
    }


def _entry(
    findings: Findings,
    networks: list[str],
    block: Variant,
    is_measured: bool,
    prior_ms: float | None,
) -> Entry:
    gain = findings.gains.overall(block)
    prior_ms = prior_ms if findings.blocks[block].takes_prior else None
    added_ms = _mean_of_all([_added_ms(findings, n, block, is_measured) for n in networks])
    counted = filter(None, (findings.counted(network, block) for network in networks))
    return Entry(
        block=block,
        trained=_trained_cost([Model(findings, network, block) for network in networks]),
        added_params=_mean_of_all([findings.added(n, block, "params") for n in networks]),
        added_operations=_mean_of_all([findings.added(n, block, "operations") for n in networks]),
        is_lower_bound=any(each.counts.is_lower_bound for each in counted),
        added_ms=None if added_ms is None else added_ms + (prior_ms or 0),
        prior_ms=prior_ms,
        peak_bytes=findings.latency(block, findings.block_timing).peak_bytes,
        gain=gain,
        is_complete=gain.networks == len(networks),
    )


def _trained_cost(models: list[Model]) -> TrainedCost:
    if not all(model.row for model in models):
        return TrainedCost(None, None, None)
    added = [(model.latency.added_ms, model.latency.prior_ms or 0) for model in models]
    return TrainedCost(
        _mean_of_all([model.added("params") for model in models]),
        _mean_of_all([model.added("macs") for model in models]),
        _mean_of_all([own and own.value + prior_ms for own, prior_ms in added]),
    )


def _added_ms(findings: Findings, network: str, block: Variant, is_measured: bool) -> float | None:
    if is_measured:
        added = findings.latency_in(network, block).added_ms
        return added and added.value
    estimate = findings.estimated_ms(network, block)
    return estimate.value if isinstance(estimate, Interval) else None


def _mean_of_all(values: list[float | None] | list[int | None]) -> float | None:
    """A mean without its dearest network would flatter the block."""
    return None if None in values else mean_of(values)
