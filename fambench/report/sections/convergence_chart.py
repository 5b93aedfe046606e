"""Training losses and, where the data has a validation set, its scores."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fambench.analysis.convergence import finite_runs, smoothed
from fambench.analysis.findings import Findings
from fambench.records.training import Trained
from fambench.records.variant import BASELINE
from fambench.report import labels
from fambench.report.document import Picture
from fambench.report.style import WIDTH, Look, Looks, add_legend, new_figure


def convergence_chart(findings: Findings, looks: Looks) -> Picture | None:
    runs = {key: list(finite_runs(row).values()) for key, row in findings.trained.items()}
    if not any(runs.values()):
        return None
    has_validation = any(run.validation for own in runs.values() for run in own)
    panels = [
        (n, kind) for n in findings.gains.networks for kind in (False, True)[: 1 + has_validation]
    ]
    columns = 2 if has_validation else min(3, len(panels))
    rows = ceil(len(panels) / columns)
    figure = new_figure(WIDTH, 0.4 + (2.3 if rows > 1 else 2.9) * rows)
    variants = [
        v for v in findings.gains.variants if any(runs[n, v] for n in findings.gains.networks)
    ]
    widths = {row.recipe.width for row in findings.trained.values()}
    for index, (network, is_validation) in enumerate(panels):
        axes, recipe = (
            figure.add_subplot(rows, columns, index + 1),
            findings.trained[network, BASELINE].recipe,
        )
        for variant in variants:
            _plot(axes, runs[network, variant], is_validation, looks[str(variant)])
        lost = sum(
            findings.trained[network, v].status == "diverged" for v in findings.gains.variants
        )
        title = f"{network}, {labels.width_text([recipe.width])}" if len(widths) > 1 else network
        axes.set_title(f"{title}\n{lost} diverged" if lost else title)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_xlabel("Step" if index >= len(panels) - columns else "")
        if is_validation:
            axes.set_ylabel(f"Validation {labels.score_title(findings)} (%)")
        elif not index % columns:
            axes.set_ylabel("Training loss")
    figure.suptitle(labels.train_scale(findings), fontsize=10)
    add_legend(figure, variants, looks, with_lines=True)
    caption = (
        f"The training loss ({labels.loss_text(findings)}), as a trailing mean over a tenth of "
        "the run."
    )
    if any(own[1:] for own in runs.values()):
        caption += (
            " Lines are means over seeds and folds, and bands span the lowest and highest run."
        )
    if has_validation:
        caption += " The validation scores choose nothing."
    return Picture("convergence", caption, figure)


def _plot(axes: Axes, runs: list[Trained], is_validation: bool, look: Look) -> None:
    courses = [
        (list(run.validation), 100 * np.array(list(run.validation.values())))
        if is_validation
        else (run.loss_steps, smoothed(run))
        for run in runs
        if run.validation or not is_validation
    ]
    if not courses:
        return
    steps = courses[0][0]  # folds can differ in length when training is set in epochs
    curves = np.array([np.interp(steps, *course) for course in courses])
    marker = look.marker if is_validation else ""
    axes.plot(
        steps,
        curves.mean(0),
        color=look.colour,
        linestyle=look.line,
        linewidth=1.3,
        marker=marker,
        markersize=3,
    )
    if courses[1:]:
        axes.fill_between(
            steps, curves.min(0), curves.max(0), color=look.colour, alpha=0.12, linewidth=0
        )
