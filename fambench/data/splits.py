"""Which samples train and which test. The same for every network, block and seed."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fambench.data.listing import Part
from fambench.data.prepared import PreparedData
from fambench.errors import InputError
from fambench.records.data import SplitSummary

SPLIT_SEED = 0
Unit = Literal["patient", "slice", "image"]


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    summary: SplitSummary
    validation: np.ndarray = field(default_factory=lambda: np.empty(0, int))


def make_splits(
    data: PreparedData,
    by: Literal["auto", "patient", "slice"] = "auto",
    folds: int = 1,
    test_share: float = 0.2,
) -> list[Split]:
    """The given split, one held-out share, or `folds` splits that test everything once.

    "auto" returns a given split as the only one, whatever `folds` is. "patient" and "slice" pool
    all samples. Data without patient ids is split by slice or by image, and the summary says so.
    """
    if by == "auto" and data.summary.has_given_split:
        return [_given_split(data)]
    unit_of = data.picture if by == "slice" else data.group
    unit = _unit_name(data, by)
    if unit_of.max() == 0:
        raise InputError(
            f"{data.summary.name} has one {unit}, and one {unit} cannot be split into training "
            "and test sets. Add more, or skip training with --only count,time."
        )
    shuffled = np.random.default_rng(SPLIT_SEED).permutation(int(unit_of.max()) + 1)
    deal = _by_class if data.summary.task == "classification" else _by_foreground
    strata = deal(data, unit_of, unit, shuffled, folds)
    if folds > 1:
        tests = [np.concatenate([units for units, _ in strata])[k::folds] for k in range(folds)]
    else:
        tests = [np.concatenate([_held_out(*stratum, test_share) for stratum in strata])]
    parts = (np.where(np.isin(unit_of, units), Part.TEST, Part.TRAIN) for units in tests)
    return [_split(data, unit, part, np.zeros(len(part), bool)) for part in parts]


def shared_with_later_parts(part: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Training samples whose group is also held out, and validation ones whose group is tested."""
    latest = np.zeros(group.max() + 1, part.dtype)
    np.maximum.at(latest, group, part)
    return part < latest[group]


def _unit_name(data: PreparedData, by: str) -> Unit:
    summary = data.summary
    if by != "slice" and summary.patients:
        return "patient"
    is_sliced = by == "slice" and summary.slices != summary.items
    return "slice" if summary.task == "lung-ct" or is_sliced else "image"


# Units that are dealt separately, and whether each side needs at least one of them.
Stratum = tuple[np.ndarray, bool]


def _held_out(units: np.ndarray, is_needed: bool, share: float) -> np.ndarray:
    count = round(share * len(units))
    return units[: min(len(units) - 1, max(1, count)) if is_needed else count]


def _by_foreground(
    data: PreparedData, unit_of: np.ndarray, unit: Unit, shuffled: np.ndarray, folds: int
) -> list[Stratum]:
    is_positive = np.bincount(unit_of, data.positive) > 0
    if is_positive.sum() < max(2, folds):
        what = "a lesion" if data.summary.task == "lung-ct" else "any foreground"
        raise InputError(
            f"{data.summary.name} has {is_positive.sum()} {unit}(s) with {what}, and this split "
            f"needs {max(2, folds)}. Add more, use fewer folds, or check the masks' labels."
        )
    return [(shuffled[is_positive[shuffled]], True), (shuffled[~is_positive[shuffled]], False)]


def _by_class(
    data: PreparedData, unit_of: np.ndarray, unit: Unit, shuffled: np.ndarray, folds: int
) -> list[Stratum]:
    """A unit with images of several classes is dealt with the rarest of them."""
    rarity = np.bincount(data.category).argsort(kind="stable").argsort()
    rarest = np.full(len(shuffled), len(rarity))
    np.minimum.at(rarest, unit_of, rarity[data.category])
    strata = [(shuffled[rarest[shuffled] == each], True) for each in np.unique(rarest)]
    if len(shuffled) < folds or max(len(units) for units, _ in strata) < 2:
        raise InputError(
            f"{data.summary.name} has {len(shuffled)} {unit}(s) in {data.summary.classes} classes, "
            "too few to train and test on each class. Add more, or use fewer folds."
        )
    return strata


def _given_split(data: PreparedData) -> Split:
    split = _split(data, "given", data.part, shared_with_later_parts(data.part, data.group))
    name = data.summary.name
    if not len(split.train):
        raise InputError(
            f"In {name}, every patient or picture of the training set is also held out, so "
            "nothing is left to train on. If the sets only number their patients alike, give "
            'them different ids in a CSV file. Otherwise pool them with train.split = "patient".'
        )
    if not split.summary.train_positive or not split.summary.test_positive:
        side = "test" if split.summary.train_positive else "training"
        raise InputError(
            f"In {name}, no mask of the given {side} set has any foreground. Check those masks, "
            'or pool the sets with train.split = "patient".'
        )
    return split


def _split(
    data: PreparedData, by: Unit | Literal["given"], part: np.ndarray, removed: np.ndarray
) -> Split:
    train, validation, test = (np.flatnonzero((part == each) & ~removed) for each in Part)
    positive = data.positive
    summary = SplitSummary(
        by=by,
        train_positive=int(positive[train].sum()),
        train_negative=int((~positive[train]).sum()),
        test_positive=int(positive[test].sum()),
        test_negative=int((~positive[test]).sum()),
        test_patients=len(np.unique(data.patient[test])) if data.summary.patients else None,
        validation_positive=int(positive[validation].sum()),
        validation_negative=int((~positive[validation]).sum()),
        removed_from_training=int((removed & (part == Part.TRAIN)).sum()),
        removed_from_validation=int((removed & (part == Part.VALIDATION)).sum()),
    )
    return Split(train, test, summary, validation)
