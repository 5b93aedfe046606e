"""The FAM paper's claims, its Tables 2 and 3, and their audit."""

from fambench.analysis.findings import Findings
from fambench.analysis.paper import printed as paper
from fambench.analysis.paper.audit import contradictions, table2_steps
from fambench.analysis.paper.claims import claims
from fambench.analysis.paper.judging import printed_for, standard
from fambench.records.base import shape_text
from fambench.records.counts import PAPER_CATEGORIES, Counted
from fambench.records.suite import PAPER_BLOCK_SHAPE, PAPER_IMAGE_SHAPE
from fambench.records.variant import Variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import ABSENT, Column, Table, Value
from fambench.report.sections.answer import BLOCK, NETWORK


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
        Column("Total", "FLOPs by Eq. 13-17"),
        Column("Printed", "the paper's total", is_printed=True),
        Column("fvcore", "MACs"),
        Column("thop", "MACs"),
        Column("ptflops", "MACs"),
        Column("Time (ms)", findings.timing_environment.device.upper()),
        Column("Status", is_text=True),
    ]
    body = [_table2_row(findings, block) for block in findings.attention]
    notes = [
        "The paper's formulas leave out products, sums, biases, softmax and norms; the next "
        "table has them."
    ]
    if findings.block_timing:
        notes.append(f"Time: {labels.timing_setup(findings, findings.block_timing)}.")
    title = f"Table 2. One block at {shape_text(findings.suite.block_shape)}"
    return Table("table2", title, columns, body, notes)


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


def _table3_row(findings: Findings, network: str, block: Variant) -> list[Value]:
    counted, row = findings.counted(network, block), findings.row(network, block)
    counts, printed = counted and counted.counts, printed_for(findings, network, block)
    pixels = findings.data.size[0] * findings.data.size[1] if findings.data else 1
    beside_counts = printed if findings.network_counts else None
    beside_scores = printed if findings.data else None
    return [
        Value(network),
        v.block(block),
        v.number(counts and counts.params, 3, 1e-3),
        v.number(beside_counts.params_k, 2) if beside_counts else ABSENT,
        v.at_least(v.number(counts and counts.macs, 3, 1e-9), counts and counts.is_lower_bound),
        v.number(counts and counts.paper_rule_macs, 3, 1e-9),
        v.number(beside_counts.gmacs, 2) if beside_counts else ABSENT,
        v.percent(row.score if row else None),
        v.number(beside_scores.dsc_percent, 2) if beside_scores else ABSENT,
        v.number(row.metric("fn_fp") if row else None, 3, 100 / pixels),
        v.number(beside_scores.fn_fp, 3, 100 / (672 * 752)) if beside_scores else ABSENT,
        v.measured(findings.latency_in(network, block).median_ms),
        v.number(printed.latency_ms) if printed and findings.network_timings else ABSENT,
        v.status(findings.standing(network, block).status),
    ]


def table3(findings: Findings) -> Table:
    counted, trained = labels.count_scale(findings), labels.train_scale(findings)

    def printed(title: str, detail: str = "") -> Column:
        return Column(title, f"paper{detail}", is_printed=True)

    columns = [
        NETWORK,
        BLOCK,
        Column("Params (k)", counted),
        printed("Params (k)"),
        Column("GMACs", "true"),
        Column("GMACs", "paper's rule"),
        printed("FLOPs (G)"),
        Column("DSC (%)", f"{findings.score_kind}; {trained}"),
        printed("DSC (%)"),
        Column("FN + FP", "% of the image"),
        printed("FN + FP", ", % of 672x752"),
        Column("Time (ms)", labels.network_time_scale(findings)),
        printed("Time (ms)", f", {paper.GPU}"),
        Column("Status", is_text=True),
    ]
    body = [_table3_row(findings, n, block) for n in findings.networks for block in findings.blocks]
    notes = ["Columns marked 'paper' are printed figures, from other data, sizes and hardware."]
    if findings.network_counts:
        notes.append(f"Counts: {counted}.")
    if findings.data:
        notes.append(f"DSC: {labels.score_detail(findings)}. {labels.split_text(findings)}")
    if untrained := [
        n for n in findings.networks if findings.data and n not in findings.trained_networks
    ]:
        notes.append(f"This suite does not train {', '.join(untrained)}.")
    if setup := labels.timing_setup(findings, *findings.network_timings.values()):
        notes.append(f"Time: {setup}, without the shape prior.")
    if any(g and g.width and g.width < 1 for g in map(findings.network_group, findings.networks)):
        notes.append(
            "A narrowed network's time is mostly call overhead, and is not what a block "
            "costs at full size."
        )
    return Table("table3", "Table 3. Blocks inside networks", columns, body, notes)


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
            block: findings.counted(network, standard(findings, block)) for block in paper.BLOCKS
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
                    v.block(standard(findings, block)),
                    v.number(ours.params - round(1000 * printed.params_k), sign="+"),
                    v.percent(ours.paper_rule_macs / 1e9 / printed.gmacs - 1, 3, "+"),
                    v.text("; ".join(conflicts[block]) or None),
                    v.text(paper.SITE_LAYOUTS[name] if block == "none" else None),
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
