"""Held-out scores of each network and block, over its seeds and folds."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import log
from operator import add
from statistics import fmean, stdev
from typing import NamedTuple

from fambench.analysis.standing import Standing
from fambench.records.recipe import Recipe
from fambench.records.results import Cell, Results
from fambench.records.scores import Scores
from fambench.records.task import Scoring
from fambench.records.training import Floors, SiteState, Trained
from fambench.records.variant import Variant


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def floor_scores(results: Results) -> dict[str, Scores]:
    """Empty until every fold has its floors."""
    folds = [cell.result(Floors) for cell in results.of_kind("floors")]
    known = [fold for fold in folds if fold]
    if not known or len(known) < len(folds):
        return {}
    return {name: reduce(add, (fold.scores[name] for fold in known)) for name in known[0].scores}


class PassMark(NamedTuple):
    score: float
    floor: str


@dataclass(frozen=True)
class TrainedRow:
    """One network and block (or control), over all its runs."""

    cells: list[Cell]
    scoring: Scoring
    pass_mark: PassMark | None
    # The same row at each smaller budget, the smallest first.
    earlier: tuple["TrainedRow", ...] = ()

    @property
    def budget(self) -> float:
        return self.cells[0].budget

    @property
    def shorter(self) -> "TrainedRow | None":
        """The run that shows whether a gain is fading: the one nearest a quarter of the steps."""
        return min(self.earlier, key=lambda row: abs(log(4 * row.budget)), default=None)

    @property
    def recipe(self) -> Recipe:
        assert self.cells[0].recipe
        return self.cells[0].recipe

    @cached_property
    def runs(self) -> dict[tuple[int, int], Trained]:
        """By seed and fold."""
        found = ((cell, cell.result(Trained)) for cell in self.cells)
        return {(cell.seed or 0, cell.fold or 0): run for cell, run in found if run}

    @cached_property
    def folds_by_seed(self) -> dict[int, list[Scores]]:
        """Only seeds with every fold, since a score over some patients compares with nothing."""
        planned: defaultdict[int, list[Scores | None]] = defaultdict(list)
        for cell in self.cells:
            run = cell.result(Trained)
            planned[cell.seed or 0].append(run.scores if run else None)
        return {seed: list(filter(None, folds)) for seed, folds in planned.items() if all(folds)}

    @cached_property
    def by_seed(self) -> dict[int, Scores]:
        return {seed: reduce(add, folds) for seed, folds in self.folds_by_seed.items()}

    def metric(self, name: str) -> float | None:
        """None unless every seed has scores: those that survive would flatter the row."""
        if len(self.by_seed) < len({cell.seed for cell in self.cells}):
            return None
        return mean_of(scores.mean(name) for scores in self.by_seed.values())

    @property
    def score(self) -> float | None:
        return self.metric(self.scoring.headline.name)

    @property
    def seed_scores(self) -> list[float]:
        scores = (each.mean(self.scoring.headline.name) for each in self.by_seed.values())
        return [score for score in scores if score is not None]

    @property
    def unlearned_seeds(self) -> int:
        """Those that do not beat the floors, though their mean may."""
        return sum(s <= self.pass_mark.score for s in self.seed_scores) if self.pass_mark else 0

    @property
    def score_sd(self) -> float | None:
        """The sample standard deviation over seeds."""
        is_known = self.score is not None and len(self.seed_scores) > 1
        return stdev(self.seed_scores) if is_known else None

    @cached_property
    def standing(self) -> Standing:
        """Only an `ok` row enters a ranking or a verdict."""
        if absences := [cell.absence for cell in self.cells if cell.absence]:
            worst = max(absences, key=lambda absence: absence.is_failure)
            return Standing(worst.status, worst.reason)
        for outcome, meaning in (
            ("diverged", "had a loss or logits that were not finite"),
            ("collapsed", "predicted the same label everywhere"),
        ):
            if count := sum(run.outcome == outcome for run in self.runs.values()):
                return Standing(outcome, f"{count} of {len(self.runs)} runs {meaning}.")
        if self.score is None or self.pass_mark is None:
            return Standing("missing", "There is no floor, or nothing to find in the test set.")
        if self.score <= self.pass_mark.score:
            floor = self.scoring.floors[self.pass_mark.floor]
            reason = (
                f"A score of {self.score:.2%} does not beat the {self.pass_mark.score:.2%} that "
                f"needs no network ({floor[0].lower()}{floor[1:]})."
            )
            return Standing("undertrained", f"{reason} Try more --steps.")
        return Standing("ok")

    @property
    def status(self) -> str:
        return self.standing.status

    def site_mean(self, read: Callable[[SiteState], float | None]) -> float | None:
        return mean_of(read(site) for run in self.runs.values() for site in run.sites.values())


def trained_rows(
    results: Results, floors: dict[str, Scores]
) -> dict[tuple[str, Variant], TrainedRow]:
    """At the full budget, by network and variant."""
    if not (scoring := results.scoring):
        return {}
    marks = [
        (floors[name].mean(scoring.headline.name), name) for name in scoring.pass_marks if floors
    ]
    pass_mark = max(
        (PassMark(score, name) for score, name in marks if score is not None), default=None
    )
    grouped: dict[tuple[str, Variant], dict[float, list[Cell]]] = {}
    for cell in results.of_kind("train"):
        assert cell.network and cell.variant
        grouped.setdefault((cell.network, cell.variant), {}).setdefault(cell.budget, []).append(
            cell
        )
    rows = {}
    for key, by_budget in grouped.items():
        *shorter, full = (by_budget[budget] for budget in sorted(by_budget))
        earlier = tuple(TrainedRow(cells, scoring, pass_mark) for cells in shorter)
        rows[key] = TrainedRow(full, scoring, pass_mark, earlier)
    return rows
