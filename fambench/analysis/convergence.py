"""How soon a row's training loss gets to a target that all rows share."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, isfinite
from statistics import median

import numpy as np

from fambench.analysis.accuracy import TrainedRow, mean_of
from fambench.records.training import Trained

WINDOW_SHARE = 0.1


@dataclass(frozen=True)
class Convergence:
    # Medians over runs. None where most runs never get there.
    steps_to_target: float | None
    seconds_to_target: float | None
    mean_loss: float | None
    final_loss: float | None


def _window(run: Trained) -> int:
    return max(1, round(WINDOW_SHARE * len(run.losses)))


def smoothed(run: Trained) -> np.ndarray:
    """Each point is the mean of the tenth of the run that ends there, or of all before it."""
    window, ends = _window(run), range(1, len(run.losses) + 1)
    return np.array([np.mean(run.losses[max(0, end - window) : end]) for end in ends])


def final_loss(run: Trained) -> float:
    return float(np.mean(run.losses[-_window(run) :]))


def mean_loss(run: Trained) -> float:
    """The area under the curve, divided by the number of steps."""
    return float(np.average(run.losses, weights=np.diff([0, *run.loss_steps])))


def steps_to(run: Trained, target: float) -> float:
    """Only whole windows count, since a first easy batch has a low loss too."""
    first = _window(run) - 1
    reached = np.flatnonzero(smoothed(run)[first:] <= target)
    return run.loss_steps[first + reached[0]] if len(reached) else inf


def finite_runs(row: TrainedRow) -> dict[tuple[int, int], Trained]:
    return {key: run for key, run in row.runs.items() if run.outcome != "diverged"}


def convergence(row: TrainedRow, rivals: Iterable[TrainedRow]) -> Convergence:
    """The target is the highest final loss among `rivals` under the same seed.

    No variant sets it by its name, and every trained one reaches it. Where an untrained row ends
    is no target worth reaching.
    """
    runs, trained = finite_runs(row), [rival.runs for rival in rivals if rival.status == "ok"]
    paired = [
        (run, steps_to(run, max(final_loss(each[key]) for each in trained)))
        for key, run in runs.items()
        if trained
    ]
    steps = median([step for _, step in paired] or [inf])
    seconds = median([run.seconds * step / run.recipe.steps for run, step in paired] or [inf])
    return Convergence(
        steps_to_target=steps if isfinite(steps) else None,
        seconds_to_target=seconds if isfinite(seconds) else None,
        mean_loss=mean_of(map(mean_loss, runs.values())),
        final_loss=mean_of(map(final_loss, runs.values())),
    )
