"""Held-out scores of each network and block, over its seeds and folds."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from statistics import fmean

from fambench.records.results import Cell, Results
from fambench.records.training import Confusion, Floors, Recipe, Scores, SiteState, Trained

Metric = Callable[[Scores], float | None]


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _pooled(part: Callable[[Confusion], float], whole: Callable[[Confusion], float]) -> Metric:
    return lambda scores: _share(part(scores.pooled), whole(scores.pooled))


def patient_dsc(patient: Confusion) -> float | None:
    """Dice is not defined for a patient without a lesion; their false positives count in FP."""
    return patient.dice if patient.has_lesion else None


def headline_dsc(scores: Scores) -> float | None:
    return mean_of(map(patient_dsc, scores.patients.values()))


METRICS: dict[str, Metric] = {
    "dsc": headline_dsc,
    "dsc_pooled": _pooled(lambda c: 2 * c.tp, lambda c: 2 * c.tp + c.fp + c.fn),
    "dsc_lesion_slices": lambda s: _share(s.lesion_slice_dice_sum, s.lesion_slices),
    "dsc_all_slices_empty_is_1": lambda s: _share(
        s.lesion_slice_dice_sum + s.clean_slices_left_clean, s.pooled.slices
    ),
    "iou": _pooled(lambda c: c.tp, lambda c: c.tp + c.fp + c.fn),
    "sensitivity": _pooled(lambda c: c.tp, lambda c: c.tp + c.fn),
    "precision": _pooled(lambda c: c.tp, lambda c: c.tp + c.fp),
    "fn": _pooled(lambda c: c.fn, lambda c: c.slices),
    "fp": _pooled(lambda c: c.fp, lambda c: c.slices),
    "fn_fp": _pooled(lambda c: c.fn + c.fp, lambda c: c.slices),
}


def floor_scores(results: Results) -> dict[str, Scores]:
    """Empty until every fold has its floors."""
    folds = [cell.result(Floors) for cell in results.of_kind("floors")]
    known = [fold for fold in folds if fold]
    if not known or len(known) < len(folds):
        return {}
    return {name: reduce(add, (fold.scores[name] for fold in known)) for name in known[0].scores}


@dataclass(frozen=True)
class TrainedRow:
    """One network and block (or control), over all its runs."""

    cells: list[Cell]
    lung_floor: float | None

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
        return mean_of(map(METRICS[name], self.by_seed.values()))

    @cached_property
    def standing(self) -> tuple[str, str | None]:
        """A status, and its reason. Only an `ok` row enters a ranking or a verdict."""
        holes = [cell.hole for cell in self.cells if cell.hole]
        if holes:
            worst = max(holes, key=lambda hole: hole.is_failure)
            return worst.status, worst.reason
        for outcome, meaning in (
            ("diverged", "had a loss or logits that were not finite"),
            ("collapsed", "gave every test pixel the same label"),
        ):
            if count := sum(run.outcome == outcome for run in self.runs.values()):
                return outcome, f"{count} of {len(self.runs)} runs {meaning}."
        dsc = self.metric("dsc")
        if dsc is None or self.lung_floor is None:
            return "missing", "There is no floor to compare with, or no lesion in the test set."
        if dsc <= self.lung_floor:
            return (
                "undertrained",
                f"Its DSC does not beat the whole lung's {self.lung_floor:.2%}. Try more --steps.",
            )
        return "ok", None

    @property
    def status(self) -> str:
        return self.standing[0]

    def site_mean(self, read: Callable[[SiteState], float | None]) -> float | None:
        return mean_of(read(site) for run in self.runs.values() for site in run.sites.values())


def trained_rows(results: Results, floors: dict[str, Scores]) -> dict[tuple[str, str], TrainedRow]:
    """By network and row name."""
    lung_floor = headline_dsc(floors["whole lung"]) if floors else None
    grouped: defaultdict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in results.of_kind("train"):
        grouped[str(cell.network), cell.row].append(cell)
    return {key: TrainedRow(cells, lung_floor) for key, cells in grouped.items()}
