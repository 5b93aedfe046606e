"""The charts of gain: against the training budget, and against cost."""

import numpy as np
from matplotlib.axes import Axes

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.differences import paired_difference
from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import Leaderboard
from fambench.records.variant import BASELINE, Variant
from fambench.report import labels
from fambench.report.document import Picture
from fambench.report.style import WIDTH, Look, Looks, add_legend, new_figure


def pareto_chart(findings: Findings, board: Leaderboard, looks: Looks) -> Picture | None:
    placed = [
        e for e in board.entries if e.trained.added_ms is not None and e.gain.value is not None
    ]
    if not placed:
        return None
    figure = new_figure(WIDTH, 3.4)
    axes = figure.subplots()
    points = {BASELINE: (0.0, 0.0)} | {
        e.block: (e.trained.added_ms or 0, 100 * (e.gain.value or 0)) for e in placed
    }
    costs, gains = zip(*sorted(points[name] for name in board.front), strict=True)
    axes.axhline(0, color="#cccccc", linewidth=0.8)
    axes.step(costs, gains, where="post", color="#888888", linestyle="--", linewidth=1)
    axes.scatter(costs, gains, s=190, facecolors="none", edgecolors="#444444")
    filled = {BASELINE, *(entry.block for entry in placed if entry.gain.verdict == "better")}
    for variant, (cost, gain) in points.items():
        look, fill = looks[str(variant)], variant in filled
        axes.plot(
            cost,
            gain,
            look.marker,
            color=look.colour,
            markersize=8,
            fillstyle="full" if fill else "none",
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
    axes.set_xlabel("Time added to the trained model (ms), with any prior")
    axes.set_ylabel(f"{labels.score_title(findings)} gain (points)")
    axes.set_title(labels.train_scale(findings))
    add_legend(figure, list(points), looks, with_lines=False)
    caption = (
        "Gain against cost, both of the trained models. Rings mark the Pareto front. A hollow mark "
        "is not shown to be better, so it cannot join the front. "
    )
    has_bars = any(entry.gain.estimate for entry in placed)
    caption += (
        "Bars are 95% intervals."
        if has_bars
        else "This run has no intervals, so the heights may be noise."
    )
    return Picture("pareto", caption, figure)


def budget_chart(findings: Findings, looks: Looks) -> Picture | None:
    """A row for each network: the baseline's score, and beside it every gain over it."""
    networks = [
        n for n in findings.gains.ranked_networks if len(_scored(findings.trained[n, BASELINE])) > 1
    ]
    if not networks:
        return None
    figure = new_figure(WIDTH, 0.3 + (2.9 if len(networks) == 1 else 2.1) * len(networks))
    shown = [
        v for v in findings.gains.variants if any(_scored(findings.trained[n, v]) for n in networks)
    ]
    grid = figure.subplots(len(networks), 2, width_ratios=(1, 2), squeeze=False)
    for network, (left, right) in zip(networks, grid, strict=True):
        baseline = _scored(findings.trained[network, BASELINE])
        steps = [row.recipe.steps for row in baseline.values()]
        grey = looks[str(BASELINE)].colour
        left.plot(steps, [100 * (row.score or 0) for row in baseline.values()], "o-", color=grey)
        for step, row in zip(steps, baseline.values(), strict=True):
            left.plot(
                [step] * len(row.seed_scores), 100 * np.array(row.seed_scores), "_", color=grey
            )
        right.axhline(0, color=grey, linewidth=0.8)
        for place, variant in enumerate(shown[1:], 1):
            nudge = 1.25 ** (place / len(shown) - 0.5)  # so that the bars do not hide each other
            _plot_gains(right, findings, network, variant, nudge, looks[str(variant)])
        left.set(title=f"{network} without attention", ylabel=f"{labels.score_title(findings)} (%)")
        right.set(title=f"Gain in {network}", ylabel="Points")
        for axes in (left, right):
            axes.set_xscale("log")
            axes.set_xticks(steps, [f"{step:,}" for step in steps])
            axes.minorticks_off()
            axes.margins(x=0.12)
            axes.set_xlabel("Training steps" if network == networks[-1] else "")
    add_legend(figure, shown, looks, with_lines=True)
    caption = (
        "Each gain against the training budget. Every budget is a run of its own, with a whole "
        "schedule. A gain that shrinks as the baseline improves is a head start. Bars are 95% "
        "intervals, where both networks beat the floors. Dashes are single seeds."
    )
    return Picture("budgets", caption, figure)


def _scored(row: TrainedRow) -> dict[float, TrainedRow]:
    """A row that has not learned by the full budget has no gain to show."""
    rows = (*row.earlier, row) if row.status == "ok" else ()
    return {each.budget: each for each in rows if each.score is not None}


def _plot_gains(
    axes: Axes, findings: Findings, network: str, variant: Variant, nudge: float, look: Look
) -> None:
    ours, bare = (_scored(findings.trained[network, each]) for each in (variant, BASELINE))
    steps, gains = [], []
    for budget in sorted(ours.keys() & bare.keys()):
        pair = ours[budget], bare[budget]
        steps.append(nudge * pair[0].recipe.steps)
        gains.append(100 * ((pair[0].score or 0) - (pair[1].score or 0)))
        if bounds := paired_difference(
            [pair], findings.gains.family(network), findings.metric
        ).estimate:
            axes.vlines(
                steps[-1], 100 * bounds.low, 100 * bounds.high, look.colour, linewidth=1, alpha=0.6
            )
    axes.plot(steps, gains, color=look.colour, linestyle=look.line, marker=look.marker)
