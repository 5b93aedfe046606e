"""Several runs in one report. Each keeps its own columns: nothing is paired across runs."""

from collections.abc import Callable

from fambench.analysis.findings import Findings
from fambench.analysis.rows import all_rows
from fambench.analysis.rows.fields import Row
from fambench.records.base import shape_text
from fambench.records.results import Results
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import ABSENT, Column, Document, Section, Table, Value
from fambench.report.style import looks_for
from fambench.report.summary_tables import BLOCK, NETWORK

Measure = tuple[str, Callable[[Findings], str], Callable[[Row], Value]]


def side_by_side(runs: dict[str, Results]) -> Document:
    found = {name: Findings(results) for name, results in runs.items()}
    rows = {name: all_rows(findings) for name, findings in found.items()}

    def table(name: str, title: str, source: str, measures: list[Measure]) -> Table:
        indexed = {
            run: {(r.get("network"), r["attention"]): r for r in rows[run][source]} for run in runs
        }
        keys = dict.fromkeys(key for own in indexed.values() for key in own)
        cells = [(run, measure) for measure in measures for run in runs]
        body = [
            [
                v.text(key[0]),
                v.block(key[1]),
                *(
                    show(indexed[run][key]) if key in indexed[run] else ABSENT
                    for run, (_, _, show) in cells
                ),
            ]
            for key in keys
        ]
        columns = [Column(f"{what}: {run}", scale(found[run])) for run, (what, scale, _) in cells]
        has_figures = any(value != ABSENT for row in body for value in row[2:])
        return Table(name, title, [NETWORK, BLOCK, *columns], body if has_figures else [])

    def alone(findings: Findings) -> str:
        return shape_text(findings.suite.block_shape)

    def dsc(row: Row) -> Value:
        value = v.percent(row["dsc"])
        return (
            value
            if row["status"] == "ok" or value == ABSENT
            else Value(f"{value.text} ({row['status']})", value.sort, row["status"])
        )

    overview = [
        [
            Value(name),
            Value(labels.scale_sentence(f)),
            v.text(labels.timing_setup(f, f.block_timing) or None),
            Value(f.results.command),
        ]
        for name, f in found.items()
    ]
    titles = ("Run", "Scale", "Timing", "Command")
    time: Callable[[Row], Value] = lambda row: v.measured(row["latency_ms"])  # noqa: E731
    sources = {f.data.lung_masks for f in found.values() if f.data}
    section = Section("Side by side").add(
        Table("runs", "Runs", [Column(title, is_text=True) for title in titles], overview),
        table(
            "blocks",
            "Blocks alone",
            "table2",
            [
                ("FLOPs", alone, lambda r: v.number(r["total_flops"])),
                ("Time (ms)", alone, time),
                ("Ratio", lambda f: "to its first block", v.row_ratio),
            ],
        ),
        table(
            "counts",
            "Counts",
            "table3",
            [
                ("Params", labels.count_scale, lambda r: v.number(r["params"])),
                ("MACs", labels.count_scale, lambda r: v.number(r["macs"])),
            ],
        ),
        table(
            "times",
            "Time in networks",
            "table3",
            [
                ("Time (ms)", labels.network_time_scale, time),
                ("Ratio to none", labels.network_time_scale, v.row_ratio),
            ],
        ),
        "DSC is left out: these runs' lung masks come from different sources, so their "
        "scores do not compare."
        if len(sources) > 1
        else table(
            "accuracy",
            "Accuracy",
            "table3",
            [
                ("DSC (%)", labels.dsc_detail, dsc),
                ("Gain (points)", labels.train_scale, lambda r: v.percent(r["dsc_gain"], sign="+")),
                ("Verdict", lambda f: "", lambda r: v.status(r["dsc_verdict"])),
            ],
        ),
    )
    looks = looks_for(name for findings in found.values() for name in findings.blocks)
    subtitle = (
        "Each column was measured in its own run. Ratios and gains are to a baseline in the "
        "same run."
    )
    return Document(
        "fambench: runs side by side", subtitle, [section], {n: k.colour for n, k in looks.items()}
    )
