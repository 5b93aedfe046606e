"""What is known about a data set, without any patient id or path."""

from typing import Literal

from pydantic import Field

from fambench.records.base import Record

MAX_SIDE = 4096
Intensity = Literal["auto", "8-bit", "unit", "16-bit", "hu", "hu+1024", "hu+32768"]
TaskName = Literal["lung-ct", "segmentation", "classification"]
Sides = tuple[int, ...]
"""Height and width, after the depth if there are three."""


class Reading(Record):
    """How files become arrays."""

    task: Literal["auto", "lung-ct", "segmentation", "classification"] = "auto"
    dims: Literal[2, 3] = 2
    # A part of the name of the set of masks to use, where there are several.
    masks: str | None = Field(default=None, min_length=1)
    ignore_label: int | None = None
    # What to do with an EXIF rotation that a picture's mask does not share.
    exif: Literal["auto", "apply", "ignore"] = "auto"
    intensity: Intensity = "auto"
    lesion_labels: list[int] | None = Field(default=None, min_length=1)
    prior_threshold: float | None = Field(default=None, ge=0, le=255)


class DataSummary(Record):
    """The defaults describe the summaries of format 1, which are all of lung CT."""

    name: str
    # A digest of the prepared arrays, with each sample's patient and side of a given split.
    key: str
    synthetic: bool
    task: TaskName = "lung-ct"
    task_evidence: str = "Lung CT was the only task when this data was prepared."
    dims: Literal[2, 3] = 2
    channels: int = 1
    classes: int = 2
    class_names: list[str] = ["background", "lesion"]
    regions: dict[str, list[int]] | None = None
    # The samples' common size, or their median where they differ.
    size: Sides
    # The largest of each side. Stored summaries of format 1 have only `size`.
    largest_size: Sides = Field(default_factory=lambda fields: fields.get("size", ()))
    # Between slices, rows and columns: of the training grid in 3-D, and the files' median in 2-D.
    spacing_mm: tuple[float, ...] | None = None
    is_8_bit: bool = True
    normalisation: str = "Images are 8-bit grey, divided by 255."
    # The user's images or volumes. Stored summaries of format 1 did not count them.
    items: int | None = None
    # The prepared samples: slices, pictures or volumes.
    slices: int
    positive: int
    scans: int | None
    patients: int | None
    id_source: str = "The source of the patient ids was not recorded."
    has_given_split: bool = False
    has_prior: bool = True
    has_ignored: bool = False
    # The rest are None unless the task is lung CT.
    lung_masks: Literal["supplied", "automatic"] | None = None
    # These four are measured at each slice's own size; the Dice scores are pooled.
    lung_coverage: float | None = None
    lesion_in_lungs: float | None = None
    prior_dice: float | None = None
    fixed_prior_dice: float | None = None
    notes: list[str]


class SplitSummary(Record):
    """One column pair of the paper's Table 1. In classification every sample is positive."""

    by: Literal["patient", "slice", "image", "given"]
    train_positive: int
    train_negative: int
    test_positive: int
    test_negative: int
    test_patients: int | None
    validation_positive: int = 0
    validation_negative: int = 0
    # Samples whose patient or picture is also on a held-out side of the given split.
    removed_from_training: int = 0
    removed_from_validation: int = 0
