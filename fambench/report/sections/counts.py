"""Operation counts, and those of outside counters."""

from collections.abc import Iterable

from fambench.analysis.findings import Findings
from fambench.records.base import shape_text
from fambench.records.counts import Cost, Counted, OpCounts
from fambench.records.variant import BASELINE, Variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import BLOCK, NETWORK, Column, Table, Value
from fambench.report.exports.fields import COUNTS

COST_COLUMNS = [
    Column("MACs"),
    Column("Element-wise"),
    Column("Reduced elements"),
    Column("Bytes moved"),
]
Subject = tuple[str | None, Variant, Counted]


def subjects(findings: Findings) -> list[Subject]:
    cells = [*findings.block_counts.values(), *findings.network_counts.values()]
    return [
        (c.network, c.variant, found) for c in cells if c.variant and (found := c.result(Counted))
    ]


def cost_values(cost: Cost, is_lower_bound: bool = False) -> list[Value]:
    return [v.at_least(v.number(getattr(cost, name)), is_lower_bound) for name in COUNTS[1:]]


def _uncounted(counts: OpCounts) -> list[str]:
    reasons = counts.unknown_reasons
    return [f"{name} ({reasons[name]})" if name in reasons else name for name in counts.unknown]


def totals_table(findings: Findings, counted: list[Subject]) -> Table:
    in_networks = any(network for network, *_ in counted)
    scale = labels.count_scale(findings) if in_networks else shape_text(findings.suite.block_shape)
    columns = [
        NETWORK,
        BLOCK,
        Column("Params"),
        *COST_COLUMNS,
        Column("FLOPs", "by the FAM paper's formulas"),
        Column("Operators without a rule", is_text=True),
        Column("Counted by your own rule", is_text=True),
    ]
    rows = [
        [
            v.text(network),
            v.block(block),
            v.number(each.counts.params),
            *cost_values(each.counts, each.counts.is_lower_bound),
            v.number(each.counts.paper_flops if findings.is_lung_ct else None),
            v.text("; ".join(_uncounted(each.counts)) or None),
            v.text(", ".join(each.counts.user_rules) or None),
        ]
        for network, block, each in counted
    ]
    return Table("counts", f"Every operator counted, at {scale}", columns, rows)


def breakdown_table(counted: Iterable[Subject], by: str) -> Table:
    """`by` is "operator" or "module"."""
    rows = [
        [v.text(network), v.block(block), Value(name or "(top level)"), *cost_values(cost)]
        for network, block, each in counted
        for name, cost in getattr(each.counts, f"by_{by}").items()
    ]
    columns = [NETWORK, BLOCK, Column(by.capitalize(), is_text=True), *COST_COLUMNS]
    return Table(f"by-{by}", f"Counts by {by}", columns, rows, is_folded=True)


def added_table(findings: Findings) -> Table:
    def share(network: str, block: Variant) -> float | None:
        bare, added = (
            findings.counted(network, BASELINE),
            findings.added(network, block, "operations"),
        )
        return added / bare.counts.operations if bare and added is not None else None

    rows = [
        [
            Value(network),
            v.block(block),
            v.number(len(counted.sites)),
            *(
                v.at_least(
                    v.number(findings.added(network, block, name), sign="+"),
                    counted.counts.is_lower_bound and name != "params",
                )
                for name in COUNTS
            ),
            v.percent(share(network, block), 3, "+"),
        ]
        for network, block, counted in subjects(findings)
        if network and block != BASELINE
    ]
    columns = [
        NETWORK,
        BLOCK,
        Column("Sites"),
        Column("Params"),
        *COST_COLUMNS,
        Column("Operations (%)"),
    ]
    notes = [
        f"Exact differences from the network without attention, at {labels.count_scale(findings)}."
    ]
    if any(block.takes_prior for block in findings.blocks.values()):
        notes.append("Resizing the prior is included.")
    return Table("added-counts", "What each block adds", columns, rows, notes)


def peers_table(counted: Iterable[Subject]) -> Table:
    rows = [
        [
            v.text(network),
            v.block(block),
            Value(peer.distribution or f"{name} {peer.version}"),
            v.number(peer.value),
            Value(peer.unit),
            v.number(each.counts.macs),
            Value(peer.reason, tone="failed")
            if peer.reason
            else Value(
                "; ".join(f"{kind} {macs:+,}" for kind, macs in peer.excess_macs.items())
                or "agrees"
            ),
        ]
        for network, block, each in counted
        for name, peer in each.peers.items()
    ]
    columns = [
        NETWORK,
        BLOCK,
        Column("Counter", is_text=True),
        Column("Its figure"),
        Column("Unit", is_text=True),
        Column("Our MACs"),
        Column("Operators behind the difference", "its MACs less ours", is_text=True),
    ]
    notes = [
        "fvcore calls its MACs flops. torch's FLOPs are two for each MAC. Convolution "
        "biases, norms and pooling are not MACs in our count."
    ]
    return Table("outside-counters", "Outside counters", columns, rows, notes, is_folded=True)


def sites_table(findings: Findings) -> Table:
    rows = [
        [
            Value(network),
            v.text(block.sites or block.replace or "default"),
            v.number(number),
            Value(name),
            Value(shape_text(shape)),
        ]
        for network, block, counted in subjects(findings)
        if network and (block == BASELINE or block.sites or block.replace)
        for number, (name, shape) in enumerate(counted.sites.items(), 1)
    ]
    columns = [
        NETWORK,
        Column("Placement", is_text=True, is_condition=True),
        Column("Site"),
        Column("Module", is_text=True),
        Column("Features", labels.count_scale(findings), True),
    ]
    return Table("sites", "Attention sites", columns, rows, is_folded=True)
