"""Operation counts, outside counters, and the audit of the paper's tables."""

from collections.abc import Iterable

from fambench.analysis import paper
from fambench.analysis.audit import contradictions, table2_steps
from fambench.analysis.findings import Findings
from fambench.analysis.rows.fields import COUNTS
from fambench.records.base import shape_text
from fambench.records.counts import PAPER_CATEGORIES, Cost, Counted
from fambench.records.results import BASELINE
from fambench.records.suite import PAPER_IMAGE_SHAPE
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import Column, Table, Value
from fambench.report.summary_tables import BLOCK, NETWORK

COST_COLUMNS = [
    Column("MACs"),
    Column("Element-wise"),
    Column("Reduced elements"),
    Column("Bytes moved"),
]
Subject = tuple[str | None, str, Counted]


def subjects(findings: Findings) -> list[Subject]:
    cells = [*findings.block_counts.values(), *findings.network_counts.values()]
    return [(c.network, str(c.block), counted) for c in cells if (counted := c.result(Counted))]


def cost_values(cost: Cost, is_lower_bound: bool = False) -> list[Value]:
    return [v.at_least(v.number(getattr(cost, name)), is_lower_bound) for name in COUNTS[1:]]


def totals_table(findings: Findings, counted: list[Subject]) -> Table:
    in_networks = any(network for network, *_ in counted)
    scale = labels.count_scale(findings) if in_networks else shape_text(findings.suite.block_shape)
    columns = [
        NETWORK,
        BLOCK,
        Column("Params"),
        *COST_COLUMNS,
        Column("FLOPs by Eq. 13-17"),
        Column("Operators without a rule", is_text=True),
    ]
    rows = [
        [
            v.text(network),
            v.block(block),
            v.number(each.counts.params),
            *cost_values(each.counts, each.counts.is_lower_bound),
            v.number(each.counts.paper_flops),
            v.text(", ".join(each.counts.unknown) or None),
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
    def share(network: str, block: str) -> float | None:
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
        "Exact differences from the network without attention, at "
        f"{labels.count_scale(findings)}. Resizing the prior is included."
    ]
    return Table("added-counts", "What each block adds", columns, rows, notes)


def peers_table(counted: Iterable[Subject]) -> Table:
    rows = [
        [
            v.text(network),
            v.block(block),
            Value(f"{name} {peer.version}"),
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


def table2_audit(findings: Findings) -> Table:
    rows = []
    for block, steps in table2_steps(findings.results).items():
        printed = paper.TABLE2[block]
        rows.append(
            [
                v.block(block),
                Value("Printed in the paper"),
                *map(v.number, printed.values()),
                v.text(None),
            ]
        )
        for step in steps:
            agrees = step.flops | {"total": step.total} == printed
            figures = map(v.number, [*step.flops.values(), step.total])
            rows.append(
                [
                    v.block(block),
                    Value(step.label),
                    *figures,
                    Value("to the digit" if agrees else "no"),
                ]
            )
    columns = [
        BLOCK,
        Column("Step", is_text=True),
        *(
            Column(name.capitalize().replace("Relu", "ReLU"))
            for name in (*PAPER_CATEGORIES, "total")
        ),
        Column("Equals the print", is_text=True),
    ]
    notes = [
        "Every row but the printed ones is derived from our own counts at 1x16x652x752 and "
        "1x16x672x752."
    ]
    return Table("table2-audit", "How Table 2's printed figures arise", columns, rows, notes)


def table3_audit(findings: Findings) -> Table:
    rows = []
    for network, described in findings.networks.items():
        found = {
            block: findings.counted(network, findings.standard(block)) for block in paper.BLOCKS
        }
        counts = {
            b: c.counts
            for b, c in found.items()
            if c and (c.shape, c.width) == (PAPER_IMAGE_SHAPE, 1)
        }
        if not (name := described.standard_name):
            continue
        conflicts = contradictions(name, counts)
        for block, ours in counts.items():
            printed = paper.TABLE3[name, block]
            rows.append(
                [
                    Value(network),
                    v.block(findings.standard(block)),
                    v.number(ours.params - round(1000 * printed.params_k), sign="+"),
                    v.percent(ours.paper_rule_macs / 1e9 / printed.gmacs - 1, 3, "+"),
                    v.text("; ".join(conflicts[block]) or None),
                    v.text(paper.SITE_LAYOUTS[name] if block == BASELINE else None),
                ]
            )
    columns = [
        NETWORK,
        BLOCK,
        Column("Params", "ours less printed"),
        Column("FLOPs (%)", "paper's rule, ours over printed"),
        Column("Where printed cells contradict each other", is_text=True),
        Column("Site layout", is_text=True),
    ]
    notes = [
        "Printed parameters are rounded to 10. The paper's DeepLabV3+ figures appear to leave out "
        "BatchNorm, which holds 109,024 of our parameters. Its FLOPs column is in MACs, and "
        "charges "
        "a stride-2 transposed convolution four times its work."
    ]
    return Table(
        "table3-audit",
        "Table 3's printed counts against ours",
        columns,
        rows,
        notes,
        is_folded=True,
    )


def sites_table(findings: Findings) -> Table:
    rows = [
        [Value(network), v.number(number), Value(name), Value(shape_text(shape))]
        for network, block, counted in subjects(findings)
        if network and block == BASELINE
        for number, (name, shape) in enumerate(counted.sites.items(), 1)
    ]
    columns = [
        NETWORK,
        Column("Site"),
        Column("Module", is_text=True),
        Column("Features", labels.count_scale(findings), True),
    ]
    return Table("sites", "Attention sites", columns, rows, is_folded=True)
