"""The first screen, and the paper's Tables 2 and 3."""

from fambench.analysis import paper
from fambench.analysis.claims import claims
from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import Leaderboard
from fambench.analysis.rows.fields import Row
from fambench.records.base import shape_text
from fambench.records.counts import PAPER_CATEGORIES
from fambench.records.timing import tuned_variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import Column, Table, Value

BLOCK, NETWORK = Column("Block", is_text=True), Column("Network", is_text=True)


def added_time_detail(findings: Findings, board: Leaderboard) -> str:
    if not board.workload:
        return ""
    how = "estimated from sites" if board.time_is_estimate else "measured"
    device = findings.timing_environment.device.upper()
    return f"{how}; full width, {shape_text(board.workload.shape)}, {device}"


def leaderboard_table(findings: Findings, board: Leaderboard) -> Table:
    count = len(board.networks)
    columns = [
        BLOCK,
        Column("Adds parameters", labels.count_scale(findings).partition(",")[0]),
        Column("Adds operations (M)", labels.count_scale(findings)),
        Column("Adds time (ms)", added_time_detail(findings, board)),
        Column("Peak memory (MB)", f"alone at {shape_text(findings.suite.block_shape)}"),
        Column("DSC gain (points)", labels.train_scale(findings)),
        Column("How sure", is_text=True),
        Column("Networks", "with a DSC to compare"),
        Column("Pareto front", "gain against time", is_text=True),
    ]
    rows = [
        [
            v.block(entry.block),
            v.number(entry.added_params, sign="+"),
            v.at_least(v.measured(entry.added_operations, 1e-6, "+"), entry.is_lower_bound),
            v.measured(entry.added_ms, sign="+"),
            v.measured(entry.peak_bytes, 1e-6),
            v.gain(entry.gain),
            v.verdict(entry.gain) if findings.data else v.text(None),
            v.text(f"{entry.gain.networks} of {count}" if findings.data else None),
            v.text("yes" if entry.block in board.front else None),
        ]
        for entry in board.entries
    ]
    notes = [
        f"Means over {', '.join(board.networks)}, against no attention. Operations are 2 x "
        "MACs + element-wise + reduced."
    ]
    for what, cells in (("Time", board.time_cells), ("Memory", [findings.block_timing])):
        if setup := labels.timing_setup(findings, *cells):
            notes.append(f"{what}: {setup}.")
    if prior_ms := next((entry.prior_ms for entry in board.entries if entry.prior_ms), None):
        notes.append(
            f"Time includes the shape prior ({v.significant(prior_ms)} ms) where a block takes it."
        )
    if any(entry.gain.value is not None for entry in board.entries):
        notes.append(
            "Rows are ordered by gain; only a verdict of better or worse is evidence. Brackets are "
            "95% intervals over seeds and patients, corrected for the tables' "
            f"comparisons of DSC ({findings.comparisons})."
        )
        blocks = [findings.blocks[name] for name in findings.attention]
        is_narrowed = any(row.recipe.width < 1 for row in findings.trained.values())
        if is_narrowed and len({bool(block.narrowed_options) for block in blocks}) > 1:
            notes.append(
                "In narrowed networks, blocks with a min_hidden or a reduction option get a hidden "
                "width of at least 4; the others keep their own."
            )
    has_figures = any(value.sort is not None for row in rows for value in row)
    return Table(
        "leaderboard", "Leaderboard", columns, rows if count and has_figures else [], notes
    )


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


def table2(findings: Findings, rows: list[Row]) -> Table:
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
    figures = [*(f"{name}_flops" for name in (*PAPER_CATEGORIES, "total", "printed"))]
    figures += ["fvcore_macs", "thop_macs", "ptflops_macs"]
    body = [
        [
            v.block(row["attention"]),
            *(v.number(row[key]) for key in figures),
            v.measured(row["latency_ms"]),
            v.status(None if row["status"] == "ok" else row["status"]),
        ]
        for row in rows
    ]
    notes = [
        "The paper's formulas leave out products, sums, biases, softmax and norms; the next "
        "table has them."
    ]
    if findings.block_timing:
        notes.append(f"Time: {labels.timing_setup(findings, findings.block_timing)}.")
    title = f"Table 2. One block at {shape_text(findings.suite.block_shape)}"
    return Table("table2", title, columns, body, notes)


def table3(findings: Findings, rows: list[Row]) -> Table:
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
        Column("DSC (%)", f"{findings.dsc_kind}; {trained}"),
        printed("DSC (%)"),
        Column("FN + FP", "% of the image"),
        printed("FN + FP", ", % of 672x752"),
        Column("Time (ms)", labels.network_time_scale(findings)),
        printed("Time (ms)", f", {paper.GPU}"),
        Column("Status", is_text=True),
    ]
    pixels = findings.data.size[0] * findings.data.size[1] if findings.data else 1
    has_counts, has_scores, has_times = (
        findings.network_counts,
        findings.data,
        findings.network_timings,
    )
    body = [
        [
            Value(row["network"]),
            v.block(row["attention"]),
            v.number(row["params"], 3, 1e-3),
            v.number(row["printed_params_k"] if has_counts else None, 2),
            v.at_least(v.number(row["macs"], 3, 1e-9), row["is_lower_bound"]),
            v.number(row["paper_rule_macs"], 3, 1e-9),
            v.number(row["printed_gmacs"] if has_counts else None, 2),
            v.percent(row["dsc"]),
            v.number(row["printed_dsc_percent"] if has_scores else None, 2),
            v.number(row["fn_fp"], 3, 100 / pixels),
            v.number(row["printed_fn_fp"] if has_scores else None, 3, 100 / (672 * 752)),
            v.measured(row["latency_ms"]),
            v.number(row["printed_latency_ms"] if has_times else None),
            v.status(row["status"]),
        ]
        for row in rows
    ]
    notes = ["Columns marked 'paper' are printed figures, from other data, sizes and hardware."]
    if has_counts:
        notes.append(f"Counts: {counted}.")
    if findings.data:
        notes.append(f"DSC: {labels.dsc_detail(findings)}. {labels.split_text(findings)}")
    if untrained := [
        n for n in findings.networks if has_scores and n not in findings.trained_networks
    ]:
        notes.append(f"This suite does not train {', '.join(untrained)}.")
    if setup := labels.timing_setup(findings, *findings.network_timings.values()):
        notes.append(f"Time: {setup}, without the shape prior.")
    if any(row["time_width"] and row["time_width"] < 1 for row in rows):
        notes.append(
            "A narrowed network's time is mostly call overhead, and is not what a block "
            "costs at full size."
        )
    return Table("table3", "Table 3. Blocks inside networks", columns, body, notes)


def absences_table(findings: Findings) -> Table:
    """Each distinct reason once, with the first cells that it hit."""
    hit: dict[tuple[str, str], list[str]] = {}
    for cell in findings.results.cells:
        holes = cell.outcome.holes if cell.outcome else {None: cell.hole}
        for variant, hole in holes.items():
            if hole and not (str(variant).startswith(tuned_variant("")) and not hole.is_failure):
                hit.setdefault((hole.status, hole.reason), []).append(
                    f"{cell} {variant or ''}".strip()
                )
    for (network, name), row in findings.trained.items():
        if row.status in ("undertrained", "collapsed", "diverged"):
            hit.setdefault((row.status, str(row.standing[1])), []).append(f"train {network} {name}")
    rows = [
        [
            v.status(status),
            Value(", ".join(cells[:4]) + (f", and {len(cells) - 4} more" if cells[4:] else "")),
            Value(reason),
        ]
        for (status, reason), cells in hit.items()
    ]
    columns = [Column(title, is_text=True) for title in ("Status", "Cell", "Reason")]
    return Table("holes", "What is missing, and why", columns, rows)
