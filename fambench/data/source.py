"""What every layout, and the phantom, is reduced to before it is prepared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, slots=True)
class Case:
    """One image file and its masks: a slice, or a whole volume."""

    image: str
    lesion: str
    lung: str | None = None
    scan: str | None = None
    patient: str | None = None

    def files(self) -> list[Path]:
        return [Path(file) for file in (self.image, self.lesion, self.lung) if file]


@dataclass(frozen=True)
class Listing:
    cases: list[Case]
    notes: list[str] = field(default_factory=list)
    # Set where one mask holds both lungs and lesions.
    lesion_labels: list[int] | None = None
    lung_labels: list[int] | None = None


class Slice(NamedTuple):
    image: np.ndarray  # uint8
    lesion: np.ndarray  # bool
    lung: np.ndarray | None  # bool


@dataclass(frozen=True)
class Scan:
    """Slices that share a threshold. `open` returns the function that reads one of them."""

    length: int
    patient: str | None
    open: Callable[[], Callable[[int], Slice]]


@dataclass(frozen=True)
class Source:
    name: str
    content_key: str
    scans: list[Scan]
    has_scan_ids: bool
    has_lung_masks: bool
    synthetic: bool = False
    # What the user should know. It grows as the scans are read.
    notes: Callable[[], list[str]] = list
