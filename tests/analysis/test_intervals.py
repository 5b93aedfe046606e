"""False wins, by simulation at the sizes that the shipped suites really have."""

import numpy as np
import pytest
from scipy import stats

from fambench.analysis.intervals import Family, Spread, over_runs, over_seeds_and_patients

TRIALS = 300
# Seeds, patients in each fold, and rows compared: standard on covid20-128 and on the phantom,
# quick with --seeds 3, paper on covid20, the smallest run that gets a verdict, and many seeds.
DESIGNS = [(3, [5, 5, 4], 6), (3, [14, 13, 13], 6), (3, [8], 3), (3, [18], 3), (2, [6], 1)]
DESIGNS += [(20, [6], 10)]
# Standard deviations between runs, between patients, of the rest, and between training sets. The
# last two are as measured on covid20-128, and that with twice the effect of the training set.
SPREADS = [(1, 0, 0.1, 0), (0, 1, 0.1, 0), (0, 0, 1, 0), (1, 1, 1, 0.5), (0.3, 1, 2, 1)]
SPREADS += [(1.7, 8, 6.7, 2.2), (1.7, 8, 6.7, 4.4)]


def null_rows(generator, seeds, folds, rows, spread):
    """Scores of a baseline and `rows` blocks that are all equally good, with heavy tails."""
    run, patient, rest, training_set = spread
    training_set = training_set if len(folds) > 1 else 0  # one set shows nothing of others
    return [
        run * generator.standard_t(5, (rows + 1, seeds, 1))
        + patient * generator.standard_t(5, (rows + 1, 1, size))
        + training_set * generator.standard_t(5, (rows + 1, 1, 1))
        + rest * generator.standard_t(5, (rows + 1, seeds, size))
        for size in folds
    ]


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(("seeds", "folds", "rows"), DESIGNS)
def test_runs_with_any_false_win_are_at_most_five_in_a_hundred(seeds, folds, rows, spread):
    generator, wins = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        scores = null_rows(generator, seeds, folds, rows, spread)
        differences = ([fold[row] - fold[0] for fold in scores] for row in range(1, rows + 1))
        family = Family.of(rows, list(zip(*scores, strict=True)))
        wins += any(over_seeds_and_patients(each, family).low > 0 for each in differences)
    assert wins <= 0.05 * TRIALS


def test_the_detectable_difference_is_found_about_four_times_in_five():
    generator = np.random.default_rng(0)
    nulls = [
        [fold[0] for fold in null_rows(generator, 3, [5, 5, 4], 0, (1, 1, 1, 0))]
        for _ in range(TRIALS)
    ]
    size = np.mean([over_seeds_and_patients(folds, Family(6)).detectable for folds in nulls])
    found = [
        over_seeds_and_patients([fold + size for fold in folds], Family(6)).low > 0
        for folds in nulls
    ]
    assert 0.7 < np.mean(found) < 0.92


@pytest.mark.parametrize("seeds", [3, 30])
def test_with_no_seed_noise_it_is_students_interval_over_patients(seeds):
    gains = np.array([1.0, 4, 2, 8, 5, 7, -1])
    found = over_seeds_and_patients([np.tile(gains, (seeds, 1))], Family(2))
    expected = stats.t.interval(0.975, 6, gains.mean(), stats.sem(gains))
    assert (found.low, found.high) == pytest.approx(expected)
    assert vars(over_runs(gains, 2)) == pytest.approx(vars(found))


def test_with_no_patient_noise_it_is_students_interval_over_seeds():
    gains = np.array([1.0, 4, 2])
    found = over_seeds_and_patients([np.tile(gains[:, None], (1, 9))], Family(1))
    assert (found.low, found.high) == pytest.approx(
        stats.t.interval(0.95, 2, gains.mean(), stats.sem(gains))
    )


def test_the_runs_of_all_folds_are_pooled():
    """By hand: each fold's three runs differ by 1, so nine runs give a variance of 1/9."""
    folds = [np.tile([[-1.0], [0], [1]], (1, 4)) for _ in range(3)]
    assert over_seeds_and_patients(folds, Family(1)).high == pytest.approx(
        stats.t.ppf(0.975, 6) / 3
    )


def test_the_seeds_needed_are_those_of_students_test_and_none_if_patients_decide():
    only_runs = Spread.of([np.tile([[-2.0], [0], [2]], (1, 9))])
    enough = next(
        n
        for n in range(2, 99)
        if (stats.t.ppf(0.975, n - 1) + stats.t.ppf(0.8, n - 1)) * 2 / n**0.5 <= 1
    )
    assert only_runs.seeds_to_find(1, comparisons=1) == enough
    assert Spread.of([np.tile(np.arange(9.0), (3, 1))]).seeds_to_find(1, comparisons=1) is None
