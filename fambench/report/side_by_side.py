"""Several runs in one report. Each keeps its own columns: nothing is paired across runs."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from fambench.analysis.findings import Findings
from fambench.analysis.latency import Latency
from fambench.records.base import shape_text
from fambench.records.counts import Counted
from fambench.records.results import Results
from fambench.records.variant import BASELINE, Variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import ABSENT, BLOCK, NETWORK, Column, Document, Section, Table, Value
from fambench.report.style import looks_for


class Entry(NamedTuple):
    """A block in one run: in a network or, without one, alone."""

    findings: Findings
    network: Any
    block: Variant

    def counted(self, name: str) -> Value:
        found = self.findings
        cell = found.network_counts.get((self.network, self.block))
        cell = cell if self.network else found.block_counts.get(self.block)
        counted = cell and cell.result(Counted)
        return v.number(counted and getattr(counted.counts, name))

    def latency(self) -> Latency:
        if self.network:
            return self.findings.latency_in(self.network, self.block)
        return self.findings.latency(self.block, self.findings.block_timing)

    def score(self) -> Value:
        row = self.findings.row(self.network, self.block)
        value = v.percent(row.score if row else None)
        if not row or row.status == "ok" or value == ABSENT:
            return value
        return Value(f"{value.text} ({row.status})", value.sort, row.status)

    def gain(self, show: Callable[..., Value]) -> Value:
        is_compared = self.block != BASELINE and self.findings.row(self.network, self.block)
        return (
            show(self.findings.gains.overall(self.block, self.network)) if is_compared else ABSENT
        )


Figure = tuple[str, Callable[[Findings], str], Callable[[Entry], Value]]
ALONE: list[Figure] = [
    ("FLOPs", lambda f: shape_text(f.suite.block_shape), lambda e: e.counted("paper_flops")),
    (
        "Time (ms)",
        lambda f: shape_text(f.suite.block_shape),
        lambda e: v.measured(e.latency().median_ms),
    ),
    ("Ratio", lambda f: "to its first block", lambda e: v.ratio(e.latency().ratio())),
]
COUNTS: list[Figure] = [
    ("Params", labels.count_scale, lambda e: e.counted("params")),
    ("MACs", labels.count_scale, lambda e: e.counted("macs")),
]
TIMES: list[Figure] = [
    ("Time (ms)", labels.network_time_scale, lambda e: v.measured(e.latency().median_ms)),
    ("Ratio to none", labels.network_time_scale, lambda e: v.ratio(e.latency().ratio())),
]
SCORES: list[Figure] = [
    ("Score (%)", lambda f: f"{labels.score_title(f)}; {labels.score_detail(f)}", Entry.score),
    ("Gain (points)", labels.train_scale, lambda e: e.gain(v.gain)),
    ("Verdict", lambda f: "", lambda e: e.gain(v.verdict)),
]


def side_by_side(runs: dict[str, Results]) -> Document:
    found = {name: Findings(results) for name, results in runs.items()}

    def table(name: str, title: str, figures: list[Figure]) -> Table:
        entries: dict[tuple[Any, Variant], dict[str, Entry]] = {}
        for run, f in found.items():
            for key in (
                product([None], f.attention) if figures is ALONE else product(f.networks, f.blocks)
            ):
                entries.setdefault(key, {})[run] = Entry(f, *key)
        cells = list(product(figures, runs))
        body = [
            [v.text(network), v.block(block)]
            + [show(own[run]) if run in own else ABSENT for (_, _, show), run in cells]
            for (network, block), own in entries.items()
        ]
        columns = [Column(f"{what}: {run}", scale(found[run])) for (what, scale, _), run in cells]
        has_figures = any(value != ABSENT for row in body for value in row[2:])
        return Table(name, title, [NETWORK, BLOCK, *columns], body if has_figures else [])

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
    sources = {f.data.lung_masks for f in found.values() if f.data}
    section = Section("Side by side").add(
        Table("runs", "Runs", [Column(title, is_text=True) for title in titles], overview),
        table("blocks", "Blocks alone", ALONE),
        table("counts", "Counts", COUNTS),
        table("times", "Time in networks", TIMES),
        "DSC is left out: these runs' lung masks come from different sources, so their "
        "scores do not compare."
        if len(sources) > 1
        else table("accuracy", "Accuracy", SCORES),
    )
    looks = looks_for(str(block) for findings in found.values() for block in findings.blocks)
    subtitle = (
        "Each column was measured in its own run. Ratios and gains are to a baseline in the "
        "same run."
    )
    return Document(
        "fambench: runs side by side", subtitle, [section], {n: k.colour for n, k in looks.items()}
    )
