"""Intervals for a paired difference that varies with both the seed and the patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

ALPHA, POWER = 0.05, 0.8


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    # The smallest true difference that this run would find four times in five, if its
    # spread is the true one.
    detectable: float


def _estimate(value: float, variance: float, freedom: float, comparisons: int) -> Estimate:
    from scipy.special import stdtrit  # slow to import, and many runs have no intervals

    error = sqrt(variance)
    critical = float(stdtrit(freedom, 1 - ALPHA / 2 / comparisons))  # Bonferroni
    reach = critical * error
    return Estimate(
        value, value - reach, value + reach, reach + float(stdtrit(freedom, POWER)) * error
    )


def over_runs(differences: Sequence[float], comparisons: int) -> Estimate:
    """Student's interval, for what has one value in each of two or more runs."""
    count = len(differences)
    variance = float(np.var(differences, ddof=1)) / count
    return _estimate(float(np.mean(differences)), variance, count - 1, comparisons)


def over_seeds_and_patients(folds: Sequence[np.ndarray], comparisons: int) -> Estimate:
    """Each fold is a seeds x patients table of differences; each patient is in one fold.

    In a crossed random-effects model, the variance of the mean is the part seen between patients,
    plus the part seen between runs, less the residual that both contain. Small samples can make
    that too small, so it is never taken below either part. Degrees of freedom are Satterthwaite's.
    """
    table = np.concatenate(folds, axis=1)
    seeds, patients = table.shape
    by_patient = float(table.mean(0).var(ddof=1)) / patients
    by_run = [(f.shape[1] / patients) ** 2 * float(f.mean(1).var(ddof=1)) / seeds for f in folds]
    squares = sum(((f - f.mean(0) - f.mean(1)[:, None] + f.mean()) ** 2).sum() for f in folds)
    residual = float(squares) / max(1, (seeds - 1) * (patients - len(folds))) / table.size
    variance = max(by_patient + sum(by_run) - residual, by_patient, sum(by_run))
    spread = by_patient**2 / (patients - 1) + sum(part**2 for part in by_run) / (seeds - 1)
    freedom = max(min(seeds, patients) - 1, variance**2 / spread if spread else 0)
    return _estimate(float(table.mean()), variance, min(freedom, table.size - 1), comparisons)
