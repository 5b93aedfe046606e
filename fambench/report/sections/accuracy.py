"""The data, held-out scores, their differences, convergence, and what the blocks did."""

from collections import defaultdict
from collections.abc import Callable

from fambench.analysis.accuracy import mean_of
from fambench.analysis.findings import Findings
from fambench.records.base import shape_text
from fambench.records.data import DataSummary, SplitSummary
from fambench.records.training import SiteState
from fambench.records.variant import BASELINE
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import Column, Table, Value
from fambench.report.sections.answer import BLOCK, NETWORK


def table1(data: DataSummary, splits: list[SplitSummary]) -> Table:
    def row(name: str, positive: int, negative: int, patients: int | None) -> list[Value]:
        return [Value(name), *map(v.number, (positive, negative, positive + negative, patients))]

    rows = [row("All", data.positive, data.slices - data.positive, data.patients)]
    for fold, split in enumerate(splits):
        name = f"Fold {fold}: " if splits[1:] else ""
        others = (
            data.patients - split.test_patients
            if data.patients and split.test_patients and split.by == "patient"
            else None
        )
        rows.append(
            row(f"{name}training".capitalize(), split.train_positive, split.train_negative, others)
        )
        rows.append(
            row(
                f"{name}test".capitalize(),
                split.test_positive,
                split.test_negative,
                split.test_patients,
            )
        )
    columns = [
        Column("Set", is_text=True),
        *map(Column, ("With a lesion", "Without", "Slices", "Patients")),
    ]
    masks = f"Lung masks are {data.lung_masks}, and cover {data.lung_coverage:.1%} of the image"
    notes = [
        masks
        + (
            f" and {data.lesion_in_lungs:.1%} of lesion pixels."
            if data.lesion_in_lungs is not None
            else "."
        )
    ]
    if data.prior_dice is not None and data.fixed_prior_dice is not None:
        notes.append(
            f"The prior's own pooled Dice at full size is {data.prior_dice:.3f}; with the authors' "
            f"fixed threshold of 70 it is {data.fixed_prior_dice:.3f}."
        )
    name = "synthetic phantom" if data.synthetic else data.name
    return Table("table1", f"Table 1. Slices of {name}", columns, rows, [*notes, *data.notes])


def _metric_columns(findings: Findings) -> list[Column]:
    metrics = findings.results.scoring.metrics if findings.results.scoring else []
    return [Column(f"{m.title} (%)" if m.is_share else m.title, m.detail) for m in metrics]


def _metric_values(findings: Findings, read: Callable[[str], float | None]) -> list[Value]:
    metrics = findings.results.scoring.metrics if findings.results.scoring else []
    return [v.percent(read(m.name)) if m.is_share else v.number(read(m.name), 1) for m in metrics]


def floors_table(findings: Findings) -> Table:
    meanings = findings.results.scoring.floors if findings.results.scoring else {}
    rows = [
        [Value(meanings[name]), *_metric_values(findings, scores.mean)]
        for name, scores in findings.floors.items()
    ]
    columns = [Column("Floor", is_text=True), *_metric_columns(findings)]
    notes = [
        f"Headline DSC: {labels.score_detail(findings)}. A cell that does not beat the whole "
        "lung is undertrained."
    ]
    return Table("floors", "Floors: scores without a network", columns, rows, notes)


def scores_table(findings: Findings) -> Table:
    rows = [
        [Value(network), v.block(name), *_metric_values(findings, row.metric), v.status(row.status)]
        for (network, name), row in findings.trained.items()
    ]
    columns = [NETWORK, BLOCK, *_metric_columns(findings), Column("Status", is_text=True)]
    notes = [f"Means over seeds. Headline DSC: {labels.score_detail(findings)}."]
    return Table("scores", "All held-out scores", columns, rows, notes, is_folded=True)


def differences_table(findings: Findings) -> Table:
    rows = []
    for network, name in findings.trained:
        for baseline in findings.baselines_of(name):
            gain = findings.gain(name, network, baseline)
            detectable = v.percent(gain.estimate.detectable if gain.estimate else None)
            rows.append(
                [
                    Value(network),
                    v.block(name),
                    v.text(baseline),
                    v.gain(gain),
                    v.verdict(gain),
                    detectable,
                ]
            )
    columns = [
        NETWORK,
        BLOCK,
        Column("Against", is_text=True),
        Column("DSC gain (points)", labels.train_scale(findings)),
        Column("Verdict", is_text=True),
        Column("Smallest detectable gain", "points, at 80% power"),
    ]
    notes = [
        f"Paired by seed and patient. Intervals hold jointly at 95% over {findings.comparisons} "
        "comparisons, the leaderboard's included. 'Same' means within 1 point."
    ]
    if findings.suite.train.controls:
        notes.append(
            "Controls: zero-prior feeds zeros, other-prior feeds another slice's prior, and "
            "prior-input gives a network without attention the prior as an input channel."
        )
    return Table("differences", "Differences in DSC", columns, rows, notes)


def convergence_table(findings: Findings) -> Table:
    rows = []
    for (network, name), row in findings.trained.items():
        course = findings.convergence(network, name)
        rows.append(
            [
                Value(network),
                v.block(name),
                v.number(row.recipe.steps),
                v.number(course.steps_to_baseline),
                v.measured(course.seconds_to_baseline),
                Value(f"{course.reached} of {course.runs}"),
                v.number(course.mean_loss, 4),
                v.number(course.final_loss, 4),
                v.status(row.status),
            ]
        )
    columns = [
        NETWORK,
        BLOCK,
        Column("Steps"),
        Column("Steps to the target", "median of runs"),
        Column("Seconds to the target", findings.training_environment.device.upper()),
        Column("Runs that reach it"),
        Column("Area under the curve", "per step"),
        Column("Final loss", "last tenth"),
        Column("Status", is_text=True),
    ]
    notes = [
        "The target is the training loss at which the network without attention ends, under the "
        f"same seed; {labels.train_scale(findings)}. Seconds are rough, since cells train "
        "side by side, and are left out where hardware or memory layout differed."
    ]
    return Table("convergence", "Convergence", columns, rows, notes, is_folded=True)


def gates_table(findings: Findings) -> Table:
    rows = [
        [
            Value(network),
            v.block(name),
            v.percent(row.site_mean(lambda site: site.gate_is_dead), 1),
            v.percent(row.site_mean(lambda site: site.empty_prior_share), 1),
            v.number(row.site_mean(lambda site: site.map_correlation), 2, sign="+"),
        ]
        for (network, name), row in findings.trained.items()
        if name.block != BASELINE.block
    ]
    columns = [
        NETWORK,
        BLOCK,
        Column("Dead channel gates (%)", "of sites"),
        Column("Priors emptied (%)", "mean over sites"),
        Column("Map against lesion", "correlation, mean over sites"),
    ]
    notes = [
        "A gate is dead if no hidden unit fires on any test slice. Gates are seen in blocks "
        "built on "
        "ChannelMLP, and maps in blocks with a `spatial` submodule; "
        f"{labels.train_scale(findings)}."
    ]
    return Table("gates", "What the trained blocks do", columns, rows, notes, is_folded=True)


def empty_priors_table(findings: Findings) -> Table:
    states: defaultdict[tuple[str, int, str], list[SiteState]] = defaultdict(list)
    for (network, variant), row in findings.trained.items():
        for run in row.runs.values() if variant.control is None else ():
            for number, (name, site) in enumerate(run.sites.items(), 1):
                states[network, number, name].append(site)
    rows = [
        [
            Value(network),
            v.number(number),
            Value(name),
            Value(shape_text(seen[0].size)),
            v.percent(mean_of(site.empty_prior_share for site in seen), 1),
        ]
        for (network, number, name), seen in states.items()
    ]
    columns = [
        NETWORK,
        Column("Site"),
        Column("Module", is_text=True),
        Column("Map size"),
        Column("Priors emptied (%)"),
    ]
    notes = [
        "Of test slices whose prior is not empty at full size, those for which it is after "
        f"resizing; {labels.train_scale(findings)}."
    ]
    return Table(
        "trained-sites",
        "Sites in training, and their empty priors",
        columns,
        rows,
        notes,
        is_folded=True,
    )
