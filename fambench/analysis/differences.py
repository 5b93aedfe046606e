"""Paired differences between trained rows, and their verdicts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.fading import course_of
from fambench.analysis.intervals import Estimate, Family, Spread, over_seeds_and_patients
from fambench.records.scores import Metric
from fambench.records.variant import Variant

MIN_SEEDS, MIN_UNITS = 2, 6
Pair = tuple[TrainedRow, TrainedRow]
Verdict = Literal["better", "head start", "worse", "same", "unresolved", "no verdict"]
ONE_BUDGET = "it was trained at one budget only, so it may be a head start"
LOST_EARLY = "a run at the shorter budget has no score, so it may be a head start"
UNTRAINED_EARLY = "the baseline had not learned at the shorter budget, so it may be a head start"
UNCLEAR_COURSE = "the runs are too noisy to tell a lasting gain from a head start"


@dataclass(frozen=True)
class Difference:
    value: float | None
    estimate: Estimate | None = None
    verdict: Verdict = "no verdict"
    reason: str | None = None
    networks: int = 0
    # The seeds that would find a gain of the metric's margin; None if no number would.
    seeds_needed: int | None = None
    # Set where the verdict is that against a further baseline, which the block did not beat.
    against: Variant | None = None


def paired_difference(pairs: Sequence[Pair], family: Family, metric: Metric) -> Difference:
    """The first of each pair less the second, averaged over the pairs in which both are `ok`."""
    usable = [pair for pair in pairs if all(row.status == "ok" for row in pair)]
    if not usable:
        return Difference(None, reason=_why_unusable(pairs))
    folds, unit = gains_by_fold(usable, metric), usable[0][0].scoring.unit
    table = np.concatenate(folds, axis=1)
    seeds, units = table.shape
    shortfalls = {
        "no patient ids": unit is None,
        "one seed": seeds < MIN_SEEDS,
        f"fewer than {MIN_UNITS} test {unit}s": unit is not None and units < MIN_UNITS,
    }
    if reason := ", ".join(text for text, applies in shortfalls.items() if applies):
        return Difference(float(table.mean()), reason=reason, networks=len(usable))
    estimate = over_seeds_and_patients(folds, family)
    if metric.is_share:  # two shares differ by 1 at most
        estimate = replace(estimate, low=max(-1, estimate.low), high=min(1, estimate.high))
    needed = Spread.of(folds).within(family).seeds_to_find(metric.margin, family.comparisons)
    verdict = _by_interval(estimate, metric.margin)
    return Difference(estimate.value, estimate, verdict, None, len(usable), needed)


def lasting_difference(pairs: Sequence[Pair], family: Family, metric: Metric) -> Difference:
    """As `paired_difference`, but `better` also needs the gain to last as training goes on."""
    found = paired_difference(pairs, family, metric)
    if found.verdict in ("no verdict", "worse"):
        return found
    usable = [pair for pair in pairs if all(row.status == "ok" for row in pair)]
    short = [(a.shorter, b.shorter) for a, b in usable if a.shorter and b.shorter]
    doubt: str | None = LOST_EARLY if short else ONE_BUDGET
    if len(short) == len(usable) and all(row.score is not None for pair in short for row in pair):
        early, late = gains_by_fold(short, metric), gains_by_fold(usable, metric)
        course = course_of(early, late, short[0][0].budget, family)
        if course == "fading":
            return replace(found, verdict="head start")
        doubt = UNCLEAR_COURSE if course == "unclear" else None
        if any(baseline.status != "ok" for _, baseline in short):
            doubt = UNTRAINED_EARLY
    return (
        replace(found, verdict="unresolved", reason=doubt)
        if doubt and found.verdict == "better"
        else found
    )


def gains_by_fold(pairs: Sequence[Pair], metric: Metric) -> list[np.ndarray]:
    """Seeds x units for each fold, averaged over the pairs. Above 0 favours the first of each."""
    first, second = (_mean_by_fold(side, metric) for side in zip(*pairs, strict=True))
    return [a - b for a, b in zip(first, second, strict=True)]


def family_of(comparisons: int, rows: Sequence[Sequence[TrainedRow]], metric: Metric) -> Family:
    """`rows` has, for each variant, its row in each network that is averaged over."""
    usable = [own for own in rows if own and all(row.status == "ok" for row in own)]
    return Family.of(comparisons, [_mean_by_fold(own, metric) for own in usable])


def _mean_by_fold(rows: Iterable[TrainedRow], metric: Metric) -> list[np.ndarray]:
    folds = zip(*(_tables(row, metric) for row in rows), strict=True)
    return [np.mean(tables, axis=0) for tables in folds if tables[0].size]


def _by_interval(estimate: Estimate, margin: float) -> Verdict:
    if -margin <= estimate.low and estimate.high <= margin:
        return "same"
    if estimate.low > 0:
        return "better"
    return "worse" if estimate.high < 0 else "unresolved"


def _why_unusable(pairs: Sequence[Pair]) -> str:
    own, bare = (sorted({pair[side].status for pair in pairs} - {"ok"}) for side in (0, 1))
    sides = {"its baseline": [] if own == ["not applicable"] else bare, "it": own}
    said = [f"{who} is {' or '.join(bad)}" for who, bad in sides.items() if bad]
    return " and ".join(said) or "it is not trained"


def _tables(row: TrainedRow, metric: Metric) -> list[np.ndarray]:
    """Seeds x units, for each fold. More is better in all of them."""
    folds = list(zip(*row.folds_by_seed.values(), strict=True))
    units = sum(len(fold[0].shares[metric.name]) for fold in folds)
    if units > len(row.by_seed[0].shares[metric.name]):
        folds = [tuple(row.by_seed.values())]  # split by slice: a patient is in several folds
    sign = 1 if metric.higher_is_better else -1
    return [sign * np.array([list(s.by_unit(metric.name).values()) for s in f]) for f in folds]
