"""What is known about a data set, without any patient id or path."""

from typing import Literal

from pydantic import Field

from fambench.records.base import Record, Size

MAX_SIDE = 4096
Intensity = Literal["auto", "8-bit", "unit", "16-bit", "hu", "hu+1024", "hu+32768"]


class Reading(Record):
    """How files become arrays."""

    intensity: Intensity = "auto"
    lesion_labels: list[int] | None = Field(default=None, min_length=1)
    prior_threshold: float | None = Field(default=None, ge=0, le=255)


class DataSummary(Record):
    name: str
    key: str
    synthetic: bool
    size: Size
    slices: int
    positive: int
    scans: int | None
    patients: int | None
    lung_masks: Literal["supplied", "automatic"]
    # These four are measured at each slice's own size; the Dice scores are pooled.
    lung_coverage: float
    lesion_in_lungs: float | None
    prior_dice: float | None
    fixed_prior_dice: float | None
    notes: list[str]


class SplitSummary(Record):
    """One column pair of the paper's Table 1."""

    by: Literal["patient", "slice"]
    train_positive: int
    train_negative: int
    test_positive: int
    test_negative: int
    test_patients: int | None
