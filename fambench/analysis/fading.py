"""Whether a gain lasts as the baseline trains longer, or is a head start."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fambench.analysis.intervals import Family, Spread, over_seeds_and_patients

# A gain is fading if it halves with each fourfold budget, so that it goes as budget ** -0.5.
FADING_EXPONENT = 0.5
LEVEL = 0.875
Folds = Sequence[np.ndarray]
Course = Literal["lasting", "fading", "unclear"]


def course_of(short: Folds, full: Folds, budget: float, family: Family) -> Course:
    """`short` and `full` are a block's gains at `budget` of the steps, and at all of them."""
    early, late = over_seeds_and_patients(short, Family(1)), over_seeds_and_patients(full, family)
    kept_if_fading = budget**FADING_EXPONENT

    def is_above_zero(of_short: float, of_full: float) -> bool:
        mixed = [of_short * a + of_full * b for a, b in zip(short, full, strict=True)]
        return of_short * early.value + of_full * late.value > Spread.of(mixed).reach(LEVEL)

    # Halfway, on a log scale, between a steady gain and a fading one.
    if late.value < early.value * kept_if_fading**0.5 and early.value > 0:
        is_clear = late.low > 0 or (early.low > 0 and is_above_zero(1, -1))
        return "fading" if is_clear else "unclear"
    return "lasting" if is_above_zero(-kept_if_fading, 1) else "unclear"
