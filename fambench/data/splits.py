"""Which slices train and which test. The same for every network, block and seed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fambench.data.prepared import PreparedData
from fambench.errors import InputError
from fambench.records.data import SplitSummary

SPLIT_SEED = 0


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    summary: SplitSummary


def make_splits(
    data: PreparedData,
    by: Literal["patient", "slice"] = "patient",
    folds: int = 1,
    test_share: float = 0.2,
) -> list[Split]:
    """One held-out share, or `folds` splits that test everything once.

    Data without patient ids is split by slice, and the summary says so.
    """
    positive, name = data.positive, data.summary.name
    by = by if data.summary.patients else "slice"
    unit = data.patient if by == "patient" else np.arange(len(positive))
    units = int(unit.max()) + 1
    if units == 1:
        raise InputError(
            f"{name} has one {by}, and one {by} cannot be split into training and test sets. "
            f"Add more, or skip training with --only count,time."
        )
    has_lesion = np.bincount(unit, positive) > 0
    if has_lesion.sum() < max(2, folds):
        raise InputError(
            f"{name} has {has_lesion.sum()} {by}(s) with a lesion, and this split needs "
            f"{max(2, folds)}. Add more, use fewer folds, or check the masks' labels."
        )
    # Dealt separately, so that each test set gets its share of those with a lesion.
    shuffled = np.random.default_rng(SPLIT_SEED).permutation(units)
    sick, well = shuffled[has_lesion[shuffled]], shuffled[~has_lesion[shuffled]]
    if folds > 1:
        tests = [np.concatenate([sick, well])[fold::folds] for fold in range(folds)]
    else:
        sick_count = min(len(sick) - 1, max(1, round(test_share * len(sick))))
        tests = [np.concatenate([sick[:sick_count], well[: round(test_share * len(well))]])]
    splits = []
    for test_units in tests:
        tested = np.isin(unit, test_units)
        summary = SplitSummary(
            by=by,
            train_positive=int((positive & ~tested).sum()),
            train_negative=int((~positive & ~tested).sum()),
            test_positive=int((positive & tested).sum()),
            test_negative=int((~positive & tested).sum()),
            test_patients=len(set(data.patient[tested])) if data.summary.patients else None,
        )
        splits.append(Split(np.flatnonzero(~tested), np.flatnonzero(tested), summary))
    return splits
