"""Paired differences between trained rows, and their verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.intervals import Estimate, over_seeds_and_patients
from fambench.records.data import DataSummary
from fambench.records.scores import Metric

MIN_SEEDS, MIN_PATIENTS = 2, 6
Pair = tuple[TrainedRow, TrainedRow]
Verdict = Literal["better", "worse", "same", "unresolved", "no verdict"]


@dataclass(frozen=True)
class Difference:
    value: float | None
    estimate: Estimate | None = None
    reason: str | None = None
    networks: int = 0
    margin: float = 0

    @property
    def verdict(self) -> Verdict:
        if self.estimate is None:
            return "no verdict"
        low, high = self.estimate.low, self.estimate.high
        if low >= -self.margin and high <= self.margin:
            return "same"
        return "better" if low > 0 else "worse" if high < 0 else "unresolved"


def paired_difference(
    pairs: Sequence[Pair], data: DataSummary, comparisons: int, metric: Metric
) -> Difference:
    """The first of each pair less the second, averaged over the pairs in which both are `ok`."""
    usable = [pair for pair in pairs if all(row.status == "ok" for row in pair)]
    if not usable:
        sides = {"its baseline": {b.status for _, b in pairs}, "it": {a.status for a, _ in pairs}}
        bad = (
            f"{who} is {' or '.join(sorted(found - {'ok'}))}"
            for who, found in sides.items()
            if found - {"ok"}
        )
        return Difference(None, reason=next(bad, "it is not trained"))
    per_pair = [
        [a - b for a, b in zip(_tables(first, metric), _tables(second, metric), strict=True)]
        for first, second in usable
    ]
    folds = [np.mean(tables, axis=0) for tables in zip(*per_pair, strict=True) if tables[0].size]
    table = np.concatenate(folds, axis=1)
    seeds, patients = table.shape
    shortfalls = {
        "no patient ids": data.patients is None,
        "one seed": seeds < MIN_SEEDS,
        f"fewer than {MIN_PATIENTS} test patients": bool(data.patients) and patients < MIN_PATIENTS,
    }
    if reason := ", ".join(text for text, applies in shortfalls.items() if applies):
        return Difference(float(table.mean()), None, reason, len(usable))
    estimate = over_seeds_and_patients(folds, comparisons)
    return Difference(estimate.value, estimate, None, len(usable), metric.margin)


def _tables(row: TrainedRow, metric: Metric) -> list[np.ndarray]:
    """Seeds x units, for each fold. More is better in all of them."""
    folds = list(zip(*row.folds_by_seed.values(), strict=True))
    units = sum(len(fold[0].shares[metric.name]) for fold in folds)
    if units > len(row.by_seed[0].shares[metric.name]):
        folds = [tuple(row.by_seed.values())]  # split by slice: a patient is in several folds
    sign = 1 if metric.higher_is_better else -1
    return [sign * np.array([list(s.by_unit(metric.name).values()) for s in f]) for f in folds]
