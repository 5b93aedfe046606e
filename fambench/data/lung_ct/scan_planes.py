"""Finding the lungs and the prior of a scan's slices, at their own size and on the grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fambench.data.lung_ct import prior
from fambench.data.lung_ct.lungs import segment_lungs
from fambench.data.resizing import fitted_box, resized, sides_of
from fambench.records.data import Sides

THRESHOLD_SAMPLE = 32


class Slice(NamedTuple):
    """As it is read, at its own size."""

    image: np.ndarray  # uint8
    label: np.ndarray  # uint8: 1 is lesion
    lung: np.ndarray | None  # bool
    prior: np.ndarray | None = None  # the user's
    spacing_mm: tuple[float, ...] | None = None


class View(NamedTuple):
    """A slice and its lungs at some size."""

    image: np.ndarray
    lung: np.ndarray


@dataclass(frozen=True)
class FullSlice:
    read: Slice
    # For the summary and the contact sheet.
    own: View
    own_stages: prior.PriorStages
    # What the networks get, before it is padded. Its prior holds no detail that its image lacks.
    fitted: View
    fitted_prior: np.ndarray


def full_slices(
    read: Callable[[int], Slice], length: int, grid: Sides, threshold: float | None
) -> Iterator[FullSlice]:
    # A sample fixes the thresholds, so that memory does not grow with the length of the scan.
    spread = np.linspace(0, length - 1, min(length, THRESHOLD_SAMPLE)).round().astype(int)
    sample = {index: _views(read(index), grid) for index in spread.tolist()}
    own_threshold = fitted_threshold = threshold
    if own_threshold is None or fitted_threshold is None:
        own_threshold = _threshold([own for _, own, _ in sample.values()])
        fitted_threshold = _threshold([fitted for _, _, fitted in sample.values()])
    for index in range(length):
        as_read, own, fitted = sample.pop(index) if index in sample else _views(read(index), grid)
        own_stages = fitted_stages = prior.prior_stages(*own, own_threshold)
        if fitted.lung is not own.lung or fitted_threshold != own_threshold:
            fitted_stages = prior.prior_stages(*fitted, fitted_threshold)
        yield FullSlice(as_read, own, own_stages, fitted, fitted_stages.prior)


def _views(read: Slice, grid: Sides) -> tuple[Slice, View, View]:
    sides = sides_of(fitted_box(read.image.shape, grid))
    is_same = sides == read.image.shape
    if read.lung is None:
        own, image = View(read.image, segment_lungs(read.image)), resized(read.image, sides)
        return read, own, own if is_same else View(image, segment_lungs(image))
    # Supplied lung masks are labels, so every block's network gets what the prior gets.
    image = resized(read.image * read.lung, sides)
    lung = read.lung if is_same else resized(read.lung * np.uint8(255), sides) > 127
    return read, View(read.image, read.lung), View(image, lung)


def _threshold(views: list[View]) -> float:
    return prior.adaptive_threshold(np.sum([prior.lung_histogram(*view) for view in views], 0))
