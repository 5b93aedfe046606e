"""The first screen."""

from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import Leaderboard
from fambench.records.base import shape_text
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


def absences_table(findings: Findings) -> Table:
    """Each distinct reason once, with the first cells that it hit."""
    hit: dict[tuple[str, str], list[str]] = {}
    for cell in findings.results.cells:
        absences = cell.outcome.absences if cell.outcome else {None: cell.absence}
        # A block without a tuned form is not worth a row.
        beside = {str(each.but(backend="tuned")) for each in findings.attention}
        for variant, absence in absences.items():
            if absence and (absence.is_failure or variant not in beside):
                hit.setdefault((absence.status, absence.reason), []).append(
                    f"{cell} {variant or ''}".strip()
                )
    for (network, name), row in findings.trained.items():
        if row.status in ("undertrained", "collapsed", "diverged"):
            hit.setdefault((row.status, str(row.standing.reason)), []).append(
                f"train {network} {name}"
            )
    rows = [
        [
            v.status(status),
            Value(", ".join(cells[:4]) + (f", and {len(cells) - 4} more" if cells[4:] else "")),
            Value(reason),
        ]
        for (status, reason), cells in hit.items()
    ]
    columns = [Column(title, is_text=True) for title in ("Status", "Cell", "Reason")]
    return Table("absences", "What is missing, and why", columns, rows)
