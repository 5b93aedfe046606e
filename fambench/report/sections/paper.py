"""The FAM paper's claims, and its Tables 2 and 3."""

from collections import Counter
from functools import partial
from itertools import product

from fambench.analysis.findings import Findings
from fambench.analysis.paper import printed as paper
from fambench.analysis.paper.claims import claims
from fambench.analysis.paper.judging import printed_for
from fambench.records.base import shape_text
from fambench.records.counts import PAPER_CATEGORIES, Counted
from fambench.records.suite import PAPER_BLOCK_SHAPE
from fambench.records.variant import Variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import BLOCK, NETWORK, STATUS, Column, Table, Value
from fambench.report.references import REFERENCES
from fambench.report.wording import listed


def claims_table(findings: Findings) -> Table:
    columns = [
        Column("Claim", is_text=True),
        Column("Verdict", is_text=True),
        Column("Evidence", is_text=True),
        Column("Scale of the test", is_text=True),
        Column("In the paper", is_text=True, is_printed=True),
    ]
    rows = [
        [Value(c.text), v.status(c.verdict), Value(c.evidence), Value(c.scale), Value(c.printed)]
        for c in claims(findings)
    ]
    return Table("claims", "Each claim against this run", columns, rows)


def table2(findings: Findings) -> Table:
    columns = [
        BLOCK,
        *(Column(name.capitalize().replace("Relu", "ReLU")) for name in PAPER_CATEGORIES),
        Column("Total", "by the paper's formulas"),
        Column("Printed", "the paper's total", is_printed=True),
        Column("fvcore", "MACs"),
        Column("thop", "MACs"),
        Column("ptflops", "MACs"),
        Column("Time (ms)", findings.timing_environment.device.upper()),
        Column("Status", is_text=True),
    ]
    body = [_table2_row(findings, block) for block in findings.attention]
    notes = [
        "The figures are FLOPs. The paper's formulas leave out products, sums, biases, softmax "
        "and norms, which the counts below include."
    ]
    if thop := _thop_distribution(findings):
        notes.append(f"thop is {thop}.")
    if findings.block_timing:
        notes.append(f"Time: {labels.timing_setup(findings, findings.block_timing)}.")
    title = f"Table 2. One block at {shape_text(findings.suite.block_shape)}"
    return Table("table2", title, columns, body, notes)


def _thop_distribution(findings: Findings) -> str | None:
    counted = filter(None, (cell.result(Counted) for cell in findings.block_counts.values()))
    return next((each.peers["thop"].distribution for each in counted if "thop" in each.peers), None)


def _table2_row(findings: Findings, block: Variant) -> list[Value]:
    cell = findings.block_counts.get(block)
    counted = cell.result(Counted) if cell else None
    printed = paper.TABLE2.get(str(findings.blocks[block].standard_name), {})
    flops = [*(f"{category}_flops" for category in PAPER_CATEGORIES), "paper_flops"]
    peers = [counted and counted.peers.get(name) for name in ("fvcore", "thop", "ptflops")]
    return [
        v.block(block),
        *(v.number(counted and getattr(counted.counts, name)) for name in flops),
        v.number(printed.get("total") if findings.suite.block_shape == PAPER_BLOCK_SHAPE else None),
        *(v.number(peer and peer.value) for peer in peers),
        v.measured(findings.latency(block, findings.block_timing).median_ms),
        v.unless_ok(findings.standing(None, block)),
    ]


def table3(findings: Findings) -> Table:
    """A row's figures can be of networks of three widths, so each column names its own."""
    counts_at, scores_at, times_at = (
        labels.width_text(each.width for each in records if each)
        for records in (
            [cell.result(Counted) for cell in findings.network_counts.values()],
            [row.recipe for row in findings.trained.values()],
            map(findings.network_group, findings.networks),
        )
    )
    columns = [
        NETWORK,
        BLOCK,
        Column("Params (k)", counts_at),
        Column("GMACs", counts_at),
        Column("DSC (%)", scores_at),
        Column("FN + FP", "pixels a slice"),
        Column("Time (ms)", times_at),
        STATUS,
    ]
    body = []
    for network, block in product(findings.networks, findings.blocks):
        counted, row = findings.counted(network, block), findings.row(network, block)
        counts = counted and counted.counts
        body.append(
            [
                Value(network),
                v.block(block),
                v.number(counts and counts.params, 3, 1e-3),
                v.at_least(
                    v.number(counts and counts.macs, 3, 1e-9), counts and counts.is_lower_bound
                ),
                v.percent(row.score if row else None),
                v.number(row.metric("fn_fp") if row else None),
                v.measured(findings.latency_in(network, block).median_ms),
                v.unless_ok(findings.standing(network, block)),
            ]
        )
    return Table(
        "table3", "Table 3. Blocks inside networks", columns, body, _table3_notes(findings)
    )


def _table3_notes(findings: Findings) -> list[str]:
    notes = []
    if scale := labels.count_scale(findings):
        notes.append(f"Counts are at {scale}.")
    if findings.trained:
        notes.append(f"Scores are those of the trained networks: {labels.train_scale(findings)}.")
        if untrained := [n for n in findings.networks if n not in findings.gains.networks]:
            notes.append(f"This run did not train {listed(untrained)}.")
    if setup := labels.timing_setup(findings, *findings.network_timings.values()):
        scale = labels.scale_of_times(findings.network_timings.values())
        notes.append(f"Times are at {scale}, without making the prior: {setup}.")
    if any(g and g.width and g.width < 1 for g in map(findings.network_group, findings.networks)):
        notes.append(
            "A narrowed network's time is mostly overhead, and is not a block's cost at full size."
        )
    return notes


def printed_table3(findings: Findings) -> Table:
    rows = [
        [
            Value(network),
            v.block(block),
            v.number(printed.params_k, 2),
            v.number(printed.gmacs, 2),
            v.number(
                (counted := findings.counted(network, block)) and counted.counts.paper_rule_macs,
                3,
                1e-9,
            ),
            v.number(printed.dsc_percent, 2),
            v.number(printed.fn_fp),
            v.number(printed.latency_ms),
        ]
        for network, block in product(findings.networks, findings.blocks)
        if (printed := printed_for(findings, network, block))
    ]
    paper_column = partial(Column, is_printed=True)
    columns = [
        NETWORK,
        BLOCK,
        paper_column("Params (k)"),
        paper_column("FLOPs (G)"),
        Column("Our GMACs", "by the paper's rule"),
        paper_column("DSC (%)"),
        paper_column("FN + FP", "pixels at 672x752"),
        paper_column("Time (ms)", paper.GPU),
    ]
    notes = ["Shaded columns are the paper's own figures, from its data, sizes and hardware."]
    return Table("table3-printed", "Table 3 as the paper printed it", columns, rows, notes)


def paper_introduction(findings: Findings) -> str:
    tally = Counter(claim.verdict for claim in claims(findings))
    found = listed(f"{count} {ruling}" for ruling, count in tally.most_common())
    return (
        "These tables repeat those of the paper that introduced FAM "
        f"({REFERENCES['fam'].citation}). "
        f"Of its {tally.total()} claims, this run leaves {found}. A run that is smaller than the "
        "paper's can neither confirm nor refute a claim about accuracy or speed."
    )
