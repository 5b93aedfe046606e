"""How the FAM paper's printed counts arise, and where they contradict each other."""

from fambench.analysis.findings import Findings
from fambench.analysis.paper import printed as paper
from fambench.analysis.paper.audit import contradictions, table2_steps
from fambench.analysis.paper.judging import standard
from fambench.records.counts import PAPER_CATEGORIES
from fambench.records.suite import PAPER_IMAGE_SHAPE
from fambench.report import values as v
from fambench.report.document import BLOCK, NETWORK, Column, Table, Value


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
            if c and (findings.suite.count.network_shape, c.width) == (PAPER_IMAGE_SHAPE, 1)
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
    )
