"""Paired differences between trained rows, and their verdicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fambench.analysis.accuracy import TrainedRow, patient_dsc
from fambench.analysis.intervals import Estimate, over_seeds_and_patients
from fambench.records.data import DataSummary
from fambench.records.training import Confusion

SAME_DSC_MARGIN = 0.01
MIN_SEEDS, MIN_PATIENTS = 2, 6
Pair = tuple[TrainedRow, TrainedRow]
PatientScore = Callable[[Confusion], float | None]
Verdict = Literal["better", "worse", "same", "unresolved", "no verdict"]


def patient_errors(patient: Confusion) -> float:
    """Negative, so that here too more is better."""
    return -(patient.fn + patient.fp) / patient.slices


@dataclass(frozen=True)
class Difference:
    value: float | None
    estimate: Estimate | None = None
    reason: str | None = None
    networks: int = 0

    @property
    def verdict(self) -> Verdict:
        """For a difference in DSC."""
        if self.estimate is None:
            return "no verdict"
        low, high = self.estimate.low, self.estimate.high
        if low >= -SAME_DSC_MARGIN and high <= SAME_DSC_MARGIN:
            return "same"
        return "better" if low > 0 else "worse" if high < 0 else "unresolved"


def paired_difference(
    pairs: Sequence[Pair], data: DataSummary, comparisons: int, score: PatientScore = patient_dsc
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
        [a - b for a, b in zip(_tables(first, score), _tables(second, score), strict=True)]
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
    return Difference(estimate.value, estimate, None, len(usable))


def _tables(row: TrainedRow, score: PatientScore) -> list[np.ndarray]:
    """Seeds x patients, for each fold."""
    folds = list(zip(*row.folds_by_seed.values(), strict=True))
    if sum(len(fold[0].patients) for fold in folds) > len(row.by_seed[0].patients):
        folds = [tuple(row.by_seed.values())]  # split by slice: a patient is in several folds

    def scored(patients: dict[int, Confusion]) -> list[float]:
        return [value for value in map(score, patients.values()) if value is not None]

    return [np.array([scored(scores.patients) for scores in fold]) for fold in folds]
