"""Flat, unrounded rows for the CSVs and DataFrames. A missing figure is None, with a reason."""

from fambench.analysis.findings import Findings
from fambench.analysis.models import models_of
from fambench.report.exports.cells import run_row, timing_row
from fambench.report.exports.fields import Row
from fambench.report.exports.profile import profile_rows
from fambench.report.exports.tables import leaderboard_rows, summary_row, table2_row, table3_row


def all_rows(findings: Findings) -> dict[str, list[Row]]:
    return {
        "summary": [summary_row(model) for model in models_of(findings)],
        "table2": [table2_row(findings, block) for block in findings.attention],
        "table3": [table3_row(findings, n, b) for n in findings.networks for b in findings.blocks],
        "leaderboard": list(leaderboard_rows(findings)),
        "timings": [timing_row(findings, latency) for latency in findings.all_latencies],
        "profile": list(profile_rows(findings)),
        "runs": [run_row(findings, cell) for cell in findings.results.of_kind("train")],
    }
