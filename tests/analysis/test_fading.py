"""The rule for head starts, by simulation and on measured runs."""

import csv
from collections import defaultdict

import numpy as np
import pytest

from fambench.analysis.fading import course_of
from fambench.analysis.intervals import Family, over_seeds_and_patients

TRIALS, FAMILY = 300, Family(5)
# Seeds and patients in each fold: standard on covid20-128, and three seeds on one held-out set.
DESIGNS = [(3, [5, 5, 4]), (3, [20])]
# Standard deviations between training sets, patients and runs, and of the rest. The first were
# measured on covid20-128.
SPREADS = [(2.2, 8, 1.7, 6.7), (0, 2, 2, 4)]


def gains(generator, design, spread, early, late):
    """The patients and training sets at the two budgets are the same, and the runs are not."""
    (seeds, sizes), (fold, patient, run, rest) = design, spread
    shared = [
        fold * generator.normal() * (len(sizes) > 1) + patient * generator.normal(size=n)
        for n in sizes
    ]
    return [
        [
            mean
            + own
            + run * generator.normal(size=(seeds, 1))
            + rest * generator.normal(size=(seeds, len(own)))
            for own in shared
        ]
        for mean in (early, late)
    ]


def shares_called_better(design, spread, early, late):
    """Without the rule, and with it."""
    generator, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        short, full = gains(generator, design, spread, early, late)
        is_above_zero = over_seeds_and_patients(full, FAMILY).low > 0
        found.append(
            [is_above_zero, is_above_zero and course_of(short, full, 0.25, FAMILY) == "lasting"]
        )
    return np.mean(found, axis=0)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("size", [5, 8, 12, 20])
def test_a_halving_gain_is_seldom_better_and_a_steady_one_keeps_its_power(design, spread, size):
    assert shares_called_better(design, spread, 2 * size, size)[1] <= 0.1
    without, with_rule = shares_called_better(design, spread, size, size)
    assert with_rule >= 2 / 3 * without


def test_fam_in_a_unet_is_a_head_start_from_1000_to_3000_steps(shared_data):
    gain = defaultdict(float)
    with (shared_data.parent / "ladder.csv").open() as file:
        for row in csv.DictReader(file):
            sign = {"fam": 1, "none": -1}.get(row["attention"], 0)
            if row["network"] == "unet":
                gain[row["recipe"], row["fold"], row["seed"], row["patient"]] += sign * float(
                    row["dsc"]
                )

    def folds(recipe):
        own = sorted((key, value) for key, value in gain.items() if key[0] == recipe)
        return [np.reshape([v for key, v in own if key[1] == fold], (3, -1)) for fold in "012"]

    for comparisons in (1, 5, 14):
        assert course_of(folds("D"), folds("E"), 1 / 3, Family(comparisons)) == "fading"
