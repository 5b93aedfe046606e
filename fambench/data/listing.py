"""What every layout of files is reduced to before it is read."""

from dataclasses import dataclass, field
from enum import IntEnum


class Part(IntEnum):
    """A side of the split that came with the data."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True, slots=True)
class Case:
    """One of the user's images, a picture or a whole volume, with what belongs to it."""

    # Several files are channels.
    images: tuple[str, ...]
    # Several files are drawn over one another.
    masks: tuple[str, ...] = ()
    lung: str | None = None
    prior: str | None = None
    category: str | None = None
    part: Part = Part.TRAIN
    scan: str | None = None
    patient: str | None = None
    # An id from other evidence. Cases that share either id are one patient's.
    alias: str | None = None
    # Whether two equal sides of a volume without geometry mark its slices, or are chance.
    has_square_slices: bool = True

    @property
    def image(self) -> str:
        return self.images[0]

    def files(self) -> list[str]:
        return [file for file in (*self.images, *self.masks, self.lung, self.prior) if file]


@dataclass(frozen=True)
class Description:
    """What the data's owners say about it, usually in dataset.json."""

    source: str = ""
    # A name with several labels is a region.
    labels: dict[str, list[int]] = field(default_factory=dict)
    ignore_label: int | None = None
    channels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Listing:
    cases: list[Case]
    id_source: str
    notes: list[str] = field(default_factory=list)
    description: Description = field(default_factory=Description)
    # Whether the cases of the test part, and they alone, came from another path.
    has_outside_test: bool = False

    @property
    def training_cases(self) -> list[Case]:
        return [case for case in self.cases if case.part == Part.TRAIN]
