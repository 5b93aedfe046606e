"""Intervals for a paired difference that varies with the seed, the patient and the training set."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import hypot, sqrt
from statistics import fmean

import numpy as np

ALPHA, POWER = 0.05, 0.8
MOST_SEEDS = 1000


def _student(freedom: float, share: float) -> float:
    from scipy.special import stdtrit  # slow to import, and many runs have no intervals

    return float(stdtrit(freedom, share))


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    # The smallest true difference that this run would find four times in five, if its
    # spread is the true one.
    detectable: float


@dataclass(frozen=True)
class Spread:
    """Parts of the variance of a mean, in a crossed random-effects model.

    The parts seen between units and between runs both contain the residual.
    """

    seeds: int
    units: int
    folds: int
    by_unit: float
    by_run: float
    residual: float
    # What the folds' means show beyond the other parts: the effect of the training set. By chance
    # it can be below 0. More rows than two show it better, and give it more degrees of freedom.
    by_fold: float = 0
    rows: int = 2

    @classmethod
    def of(cls, folds: Sequence[np.ndarray]) -> "Spread":
        """Each fold is a seeds x units table of differences, and each unit is in one fold."""
        table, count = np.concatenate(folds, axis=1), len(folds)
        seeds, units = table.shape
        # All folds' runs are draws of one kind, so their variance is pooled.
        between_runs = sum(f.shape[1] * f.mean(1).var(ddof=1) for f in folds) / count
        imbalance = count * sum((f.shape[1] / units) ** 2 for f in folds)
        squares = sum(((f - f.mean(0) - f.mean(1)[:, None] + f.mean()) ** 2).sum() for f in folds)
        within = cls(
            seeds,
            units,
            count,
            by_unit=float(table.mean(0).var(ddof=1)) / units,
            by_run=float(imbalance * between_runs) / table.size,
            residual=float(squares) / max(1, (seeds - 1) * (units - count)) / table.size,
        )
        between_folds = sum(f.size * (f.mean() - table.mean()) ** 2 for f in folds)
        excess = float(between_folds) / max(1, count - 1) / table.size - within.variance
        return replace(within, by_fold=excess)

    def within(self, family: "Family") -> "Spread":
        return replace(self, by_fold=max(self.by_fold, family.by_fold), rows=family.rows)

    @property
    def variance(self) -> float:
        """Small samples can make the sum too small, so it is never taken below either part."""
        return max(self.by_unit + self.by_run - self.residual, self.by_unit, self.by_run)

    @property
    def freedom(self) -> float:
        """Satterthwaite's."""
        of_units, of_runs = self.units - 1, self.folds * (self.seeds - 1)
        spread = self.by_unit**2 / of_units + self.by_run**2 / of_runs
        found = self.variance**2 / spread if spread else 0
        return min(max(found, min(of_units, of_runs)), of_units + of_runs)

    def reach(self, level: float) -> float:
        """How far the true mean lies on one side, with probability `level`."""
        within = _student(self.freedom, level) * sqrt(self.variance)
        if self.by_fold <= 0:
            return within
        # Banerjee's sum. Satterthwaite's would let a large effect of few folds pass as a win.
        of_folds = _student((self.folds - 1) * (self.rows - 1), level)
        return hypot(within, of_folds * sqrt(self.by_fold))

    def detectable(self, comparisons: int) -> float:
        return self.reach(1 - ALPHA / 2 / comparisons) + self.reach(POWER)

    def with_seeds(self, seeds: int) -> "Spread":
        """More seeds shrink the runs' part and the residual, and nothing else."""
        share = self.seeds / seeds
        residual = min(self.residual, self.by_unit)
        return replace(
            self,
            seeds=seeds,
            by_unit=self.by_unit - (1 - share) * residual,
            by_run=share * self.by_run,
            residual=share * self.residual,
        )

    def seeds_to_find(self, difference: float, comparisons: int) -> int | None:
        """None where the units or the training sets alone hide a difference of that size."""

        def is_enough(seeds: int) -> bool:
            return self.with_seeds(seeds).detectable(comparisons) <= difference

        enough = bisect_left(range(2, MOST_SEEDS + 1), True, key=is_enough) + 2
        return enough if enough <= MOST_SEEDS else None


@dataclass(frozen=True)
class Family:
    """What a difference's interval takes from the run's other differences."""

    comparisons: int
    by_fold: float = 0
    rows: int = 2

    @classmethod
    def of(cls, comparisons: int, scores: Sequence[Sequence[np.ndarray]]) -> "Family":
        """`scores` has each row's folds. Those of one pair alone say little of training sets."""
        if len(scores) < 3 or len(scores[0]) < 2 or len(scores[0][0]) < 2:
            return cls(comparisons)
        pairs = ([a - b for a, b in zip(*pair, strict=True)] for pair in combinations(scores, 2))
        return cls(comparisons, fmean(Spread.of(folds).by_fold for folds in pairs), len(scores))


def over_seeds_and_patients(folds: Sequence[np.ndarray], family: Family) -> Estimate:
    """A 95% interval that holds jointly over the family, by Bonferroni's correction."""
    spread, comparisons = Spread.of(folds).within(family), family.comparisons
    value = float(np.concatenate(folds, axis=1).mean())
    reach = spread.reach(1 - ALPHA / 2 / comparisons)
    return Estimate(value, value - reach, value + reach, spread.detectable(comparisons))


def over_runs(differences: Sequence[float], comparisons: int) -> Estimate:
    """Student's interval, for what has one value in each of two or more runs."""
    count, value = len(differences), float(np.mean(differences))
    error = sqrt(float(np.var(differences, ddof=1)) / count)
    reach = _student(count - 1, 1 - ALPHA / 2 / comparisons) * error
    return Estimate(value, value - reach, value + reach, reach + _student(count - 1, POWER) * error)
