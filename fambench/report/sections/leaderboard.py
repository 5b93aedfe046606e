"""Each block's gain and cost, averaged over the networks."""

from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import Leaderboard
from fambench.analysis.profiles import profile_alone
from fambench.records.base import shape_text
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import BLOCK, Column, Table
from fambench.report.profile_wording import slow_spelling_times
from fambench.report.wording import listed


def leaderboard_table(findings: Findings, board: Leaderboard) -> Table:
    trained = "to the trained model"
    counted, as_trained = (
        labels.scale_of_counts(cell for cell in counts.values() if cell.network in board.networks)
        for counts in (findings.network_counts, findings.trained_counts)
    )
    # Where the networks were counted as they were trained, two columns would only repeat others.
    is_one_scale = as_trained == counted
    has_other_times = not is_one_scale or not findings.trained_timings
    columns = [
        BLOCK,
        Column(f"{labels.score_title(findings)} gain (points)", "95% interval"),
        Column("Verdict", is_text=True),
        Column("Adds parameters", trained),
        Column("Adds MACs (M)", trained),
        Column("Adds time (ms)", trained),
        Column("Pareto front", is_text=True),
        Column("Adds parameters", counted),
        Column("Adds operations (M)", counted),
        Column("Adds time (ms)", _time_detail(findings, board)),
        Column("Peak memory (MB)", f"alone at {shape_text(findings.suite.block_shape)}"),
        Column("Mostly a slow spelling (ms)", "alone; as written, then edited"),
    ]
    rows = [
        [
            v.block(entry.block),
            v.gain(entry.gain),
            v.verdict(entry.gain) if findings.trained else v.text(None),
            v.number(entry.trained.added_params, sign="+"),
            v.measured(entry.trained.added_macs, 1e-6, "+"),
            v.measured(entry.trained.added_ms, sign="+"),
            v.text("yes" if entry.block in board.front else None),
            v.number(None if is_one_scale else entry.added_params, sign="+"),
            v.at_least(v.measured(entry.added_operations, 1e-6, "+"), entry.is_lower_bound),
            v.measured(entry.added_ms if has_other_times else None, sign="+"),
            v.measured(entry.peak_bytes, 1e-6),
            slow_spelling_times(profile_alone(findings, entry.block)),
        ]
        for entry in board.entries
    ]
    notes = [
        f"These are differences from no attention in {listed(board.networks)}. Operations are two "
        "for each MAC and one for each other step. Times include making the prior, where a block "
        "takes it."
    ]
    if setup := labels.timing_setup(findings, *board.time_cells):
        notes.append(f"Times: {setup}.")
    if findings.trained:
        notes.append(
            "The gain belongs to the trained model alone. Rows are ordered "
            "by gain, but only a verdict is evidence, and only a better block can join the front."
        )
    has_figures = any(value.sort is not None for row in rows for value in row)
    return Table(
        "leaderboard",
        "Gain and cost of each block",
        columns,
        rows if board.networks and has_figures else [],
        notes,
    )


def _time_detail(findings: Findings, board: Leaderboard) -> str:
    if not board.workload:
        return ""
    if board.time_is_estimate:
        return f"estimated from sites; full width, {shape_text(board.workload.shape)}"
    return f"measured; {labels.scale_of_times(board.time_cells)}"
