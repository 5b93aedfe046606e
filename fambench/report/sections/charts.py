"""The charts: gain against cost, and loss curves."""

from math import ceil

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fambench.analysis.convergence import finite_runs, smoothed
from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import Leaderboard
from fambench.records.variant import BASELINE, Variant
from fambench.report import labels
from fambench.report.document import Picture
from fambench.report.sections.answer import added_time_detail
from fambench.report.style import Look, new_figure

Looks = dict[str, Look]
WIDTH = 9.0
LEGEND_ROW_HEIGHT = 0.2


def _legend(figure: Figure, variants: list[Variant], looks: Looks, with_lines: bool) -> None:
    names = list(map(str, variants))
    handles = [
        Line2D(
            [],
            [],
            color=k.colour,
            linestyle=k.line if with_lines else "",
            marker="" if with_lines else k.marker,
        )
        for k in map(looks.__getitem__, names)
    ]
    columns = max(1, min(len(names), 110 // (max(map(len, names)) + 9)))
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_HEIGHT * ceil(len(names) / columns))
    legend = figure.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=columns)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # set afterwards, since a label that starts with "_" is dropped


def pareto_chart(findings: Findings, board: Leaderboard, looks: Looks) -> Picture | None:
    placed = [e for e in board.entries if e.added_ms is not None and e.gain.value is not None]
    if not placed:
        return None
    figure = new_figure(WIDTH, 3.8)
    axes = figure.subplots()
    points = {BASELINE: (0.0, 0.0)} | {
        e.block: (e.added_ms or 0, 100 * (e.gain.value or 0)) for e in placed
    }
    front = sorted(points[name] for name in board.front)
    partial = {entry.block for entry in placed if not entry.is_complete}
    costs, gains = zip(*front, strict=True)
    axes.axhline(0, color="#cccccc", linewidth=0.8)
    axes.step(costs, gains, where="post", color="#888888", linestyle="--", linewidth=1)
    axes.scatter(costs, gains, s=190, facecolors="none", edgecolors="#444444")
    for name, (cost, gain) in points.items():
        axes.plot(
            cost,
            gain,
            looks[str(name)].marker,
            color=looks[str(name)].colour,
            markersize=8,
            fillstyle="none" if name in partial else "full",
        )
    for entry in placed:
        if bounds := entry.gain.estimate:
            axes.vlines(
                points[entry.block][0],
                100 * bounds.low,
                100 * bounds.high,
                looks[str(entry.block)].colour,
            )
    axes.margins(0.08, 0.12)
    axes.set_xlabel(f"Added time (ms), with the prior\n{added_time_detail(findings, board)}")
    axes.set_ylabel(f"DSC gain (points)\n{labels.train_scale(findings)}")
    _legend(figure, list(points), looks, with_lines=False)
    has_bars = any(entry.gain.estimate for entry in placed)
    caption = (
        "Gain against cost, as means over networks. Rings mark the Pareto front of the point "
        "values. "
        + (
            "Bars are 95% intervals."
            if has_bars
            else "This run gives no intervals, so the heights may be noise."
        )
    )
    if partial:
        caption += " Hollow marks lack a network, and are not ranked."
    return Picture(
        "pareto", f"{caption} The two axes are at different scales of network, as labelled.", figure
    )


def convergence_chart(findings: Findings, looks: Looks) -> Picture | None:
    networks = findings.trained_networks
    if not any(map(finite_runs, findings.trained.values())):
        return None
    columns = min(3, len(networks))
    rows = ceil(len(networks) / columns)
    figure = new_figure(WIDTH, 0.4 + (2.5 if rows > 1 else 3.2) * rows)
    for index, network in enumerate(networks):
        axes = figure.add_subplot(rows, columns, index + 1)
        baseline = findings.trained[network, BASELINE]
        for name in findings.trained_variants:
            runs = list(finite_runs(findings.trained[network, name]).values())
            if not runs:
                continue
            # Folds can differ in length when training is set in epochs.
            steps = runs[0].loss_steps
            curves = np.array([np.interp(steps, run.loss_steps, smoothed(run)) for run in runs])
            look = looks[str(name)]
            axes.plot(steps, curves.mean(0), color=look.colour, linestyle=look.line, linewidth=1.3)
            if runs[1:]:
                axes.fill_between(
                    steps, curves.min(0), curves.max(0), color=look.colour, alpha=0.12, linewidth=0
                )
        lost = [
            n
            for n in findings.trained_variants
            if findings.trained[network, n].status == "diverged"
        ]
        axes.set_title(
            f"{network}, width {baseline.recipe.width:g}"
            + (f"\n{len(lost)} diverged" if lost else "")
        )
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_xlabel("Step" if index >= len(networks) - columns else "")
        axes.set_ylabel("" if index % columns else "Training loss (BCE)")
    figure.suptitle(labels.train_scale(findings), fontsize=10)
    _legend(figure, findings.trained_variants, looks, with_lines=True)
    caption = "Training loss, as a trailing mean over a tenth of the run."
    if len(next(iter(findings.trained.values())).cells) > 1:
        caption += " Lines are means over seeds and folds; bands span the lowest and highest run."
    return Picture("convergence", caption, figure)
