"""Held-out scores of any metric, in a form that adds up over folds."""

from statistics import fmean
from typing import NamedTuple

from fambench.records.base import Record


class Metric(Record):
    name: str
    title: str
    detail: str = ""
    higher_is_better: bool = True
    # Differences under this are too small to matter.
    margin: float = 0.01
    is_share: bool = True


class Share(NamedTuple):
    part: float
    whole: float
    # False where there was nothing to find, as in a patient without a lesion.
    is_scored: bool = True

    def plus(self, other: "Share") -> "Share":
        is_scored = self.is_scored or other.is_scored
        return Share(self.part + other.part, self.whole + other.whole, is_scored)


class Scores(Record):
    """By metric, then by unit: a patient or an image. A pooled metric has the one unit 0."""

    shares: dict[str, dict[int, Share]]

    def __add__(self, other: "Scores") -> "Scores":
        nothing, sums = Share(0, 0, False), {}
        for name, ours in self.shares.items():
            theirs = other.shares[name]
            units = sorted({*ours, *theirs})
            sums[name] = {u: ours.get(u, nothing).plus(theirs.get(u, nothing)) for u in units}
        return Scores(shares=sums)

    def by_unit(self, metric: str) -> dict[int, float]:
        shares = self.shares.get(metric, {}).items()
        return {unit: s.part / s.whole for unit, s in shares if s.is_scored and s.whole}

    def mean(self, metric: str) -> float | None:
        values = self.by_unit(metric).values()
        return fmean(values) if values else None
