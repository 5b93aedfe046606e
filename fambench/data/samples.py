"""What a preparer hands to the writer."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from fambench.data.decoding import files, volumes
from fambench.data.listing import Case
from fambench.data.prepared import Truth
from fambench.records.data import Sides

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, slots=True)
class Scan:
    """Samples that are prepared together: of one file, or of one patient's slices."""

    cases: tuple[Case, ...]
    length: int
    # The sides of each of its samples, on the training grid.
    grid: Sides
    # Their sides before they are fitted to it, where those are known ahead.
    resampled: Sides = ()


@dataclass(frozen=True)
class Sample:
    # On the training grid. The image has its channels last.
    planes: Arrays
    mean: np.ndarray
    std: np.ndarray
    # The `fingerprint` of each picture in it.
    pictures: list[int]
    # Its arrays for the contact sheet, which few samples are asked for.
    example: Callable[[], Arrays] = field(repr=False)
    truth: Truth | None = None
    category: int = 0


class Preparer(Protocol):
    """All that differs between lung CT and the other tasks."""

    scans: list[Scan]
    channels: int
    is_8_bit: bool
    planes: tuple[str, ...]

    def samples(self, scan: Scan) -> Iterator[Sample]:
        """Called from several threads at once."""

    def facts(self) -> dict[str, Any]:
        """Its fields of the summary, once all samples are made. It may still refuse the data."""


def slices_in(case: Case) -> int:
    if not files.is_volume(case.image):
        return 1
    return volumes.open_volume(case.image, case.has_square_slices).shape[0]


def fingerprint(picture: np.ndarray, is_labelled: bool) -> list[int]:
    """A number that only identical pictures share, or none for a blank one.

    Scans of different people share blank slices, such as the empty disc of a field of view.
    """
    # So that a copy that was saved in a wider type is known too.
    is_whole = picture.dtype.kind != "f" or (picture == np.rint(picture)).all()
    is_narrow = picture.dtype == np.uint8 or (
        is_whole and 0 <= picture.min() <= picture.max() < 256
    )
    picture = np.ascontiguousarray(picture, np.uint8 if is_narrow else np.float32)
    pixels = picture.reshape(picture.shape[0] * picture.shape[1], -1)
    # A few pixels settle it for most pictures.
    if all(_is_blank(part, is_labelled) for part in (pixels[:: 1 + len(pixels) // 61], pixels)):
        return []
    digest = hashlib.sha256(repr((picture.shape[:2], pixels.shape)).encode())
    digest.update(picture.data)
    return [int.from_bytes(digest.digest()[:8], signed=True)]


def _is_blank(pixels: np.ndarray, is_labelled: bool) -> bool:
    others = pixels[(pixels != pixels[0]).any(1)]
    return not len(others) or (not is_labelled and bool((others == others[0]).all()))
