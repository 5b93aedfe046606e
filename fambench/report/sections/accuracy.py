"""Held-out scores, their differences, convergence, and what the blocks did."""

from collections import defaultdict
from collections.abc import Callable

from fambench.analysis.accuracy import mean_of
from fambench.analysis.findings import Findings
from fambench.records.base import plural, shape_text
from fambench.records.training import SiteState
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import ABSENT, BLOCK, NETWORK, STATUS, Column, Table, Value
from fambench.report.wording import listed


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
    marks = findings.results.scoring.pass_marks if findings.results.scoring else []
    notes = [
        f"{labels.score_title(findings)} is {labels.score_detail(findings)}. A network that does "
        "not beat "
        f"{'every floor' if marks[1:] else f'the floor “{listed(marks)}”'} is undertrained, and "
        "gets no verdict."
    ]
    return Table("floors", "Floors: scores without a network", columns, rows, notes)


def scores_table(findings: Findings) -> Table:
    rows = [
        [
            Value(network),
            v.block(variant),
            v.number(each.recipe.steps),
            *_metric_values(findings, each.metric),
            v.unless_ok(each.standing),
        ]
        for (network, variant), row in findings.trained.items()
        for each in (row, *row.earlier)
    ]
    columns = [
        NETWORK,
        BLOCK,
        Column("Steps", is_condition=True),
        *_metric_columns(findings),
        STATUS,
    ]
    return Table("scores", "All held-out scores", columns, rows, ["These are means over seeds."])


def differences_table(findings: Findings) -> Table:
    gains, rows = findings.gains, []
    for network, variant in findings.trained:
        for baseline in gains.baselines_of(variant):
            gain = gains.over(baseline, variant, network)
            needed = gain.seeds_needed or "none would" if gain.estimate else None
            rows.append(
                [
                    Value(network),
                    v.block(variant),
                    v.text(baseline),
                    v.gain(gain),
                    v.verdict(gain),
                    v.percent(gain.estimate.detectable) if gain.estimate else ABSENT,
                    v.text(needed),
                ]
            )
    columns = [
        NETWORK,
        BLOCK,
        Column("Against", is_text=True, is_condition=True),
        Column(f"{labels.score_title(findings)} gain (points)", "95% interval"),
        Column("Verdict", is_text=True),
        Column("Smallest detectable gain", "points, at 80% power"),
        Column("Seeds to resolve one point"),
    ]
    notes = [
        "Differences are paired by seed and by test case. The intervals hold together, at 95%, "
        f"over {plural(gains.comparisons, 'comparison')}. “Same” means within one point."
    ]
    if {variant.control for variant in gains.variants} & {"zero-prior", "other-prior"}:
        notes.append("zero-prior feeds the block zeros, and other-prior another sample's prior.")
    return Table("differences", "Each gain, network by network", columns, rows, notes)


def convergence_table(findings: Findings) -> Table:
    rows = []
    for (network, name), row in findings.trained.items():
        course = findings.convergence(network, name)
        rows.append(
            [
                Value(network),
                v.block(name),
                v.number(row.recipe.steps),
                v.number(course.steps_to_target),
                v.measured(course.seconds_to_target),
                v.number(course.mean_loss, 4),
                v.number(course.final_loss, 4),
                v.unless_ok(row.standing),
            ]
        )
    columns = [
        NETWORK,
        BLOCK,
        Column("Steps", is_condition=True),
        Column("Steps to the target", "median of runs"),
        Column("Seconds to the target", findings.training_environment.device.upper()),
        Column("Area under the curve", "per step"),
        Column("Final loss", "last tenth"),
        Column("Status", is_text=True),
    ]
    notes = [
        "The target is the highest final loss among a network's trained variants under the same "
        "seed, so all of them reach it. Seconds are rough, and are left out where runs shared a "
        "device or differed in hardware or memory layout."
    ]
    return Table("convergence", "Convergence", columns, rows, notes)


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
        if row.runs and not findings.blocks[name.but(control=None)].is_baseline
    ]
    columns = [
        NETWORK,
        BLOCK,
        Column("Dead channel gates (%)", "of sites"),
        Column("Priors emptied (%)", "mean over sites"),
        Column("Map against the label", "correlation, mean over sites"),
    ]
    notes = [
        "A gate is dead if no hidden unit fires on any test sample. Gates are seen in blocks "
        "built on "
        "ChannelMLP, and maps in blocks with a `spatial` submodule; "
        f"{labels.train_scale(findings)}."
    ]
    return Table("gates", "What the trained blocks do", columns, rows, notes)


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
        "Of test samples whose prior is not empty at full size, those for which it is after "
        f"resizing; {labels.train_scale(findings)}."
    ]
    return Table(
        "trained-sites",
        "Sites in training, and their empty priors",
        columns,
        rows if findings.data and findings.data.has_prior else [],
        notes,
        is_folded=True,
    )
