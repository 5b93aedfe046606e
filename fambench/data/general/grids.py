"""The size at which each case's samples are trained on."""

from typing import NamedTuple

import numpy as np

from fambench.data.decoding.files import MAX_VOXELS
from fambench.data.general.survey import Survey
from fambench.data.listing import Part
from fambench.data.order import Order
from fambench.errors import InputError
from fambench.records.base import shape_text
from fambench.records.data import Sides

MAX_CLASSIFIED_SIDE = 224


class Grids(NamedTuple):
    # For each case: its samples' sides once they are resampled, and then those of their grid.
    resampled: list[Sides]
    grids: list[Sides]
    spacing_mm: tuple[float, ...] | None


def plan_grids(order: Order, survey: Survey, is_classification: bool) -> Grids:
    cases, dims = order.listing.cases, order.reading.dims
    trains = [case.part == Part.TRAIN for case in cases]
    known = [mm for mm, is_used in zip(survey.spacings_mm, trains, strict=True) if mm and is_used]
    median_mm = np.median(known, 0) if known else None
    resampled = [shape[-dims:] for shape in survey.shapes]
    if dims == 3 and median_mm is not None:
        resampled = [
            _resampled(case.image, shape, spacing_mm, median_mm) if spacing_mm else shape
            for case, shape, spacing_mm in zip(cases, resampled, survey.spacings_mm, strict=True)
        ]
    size = order.size
    median_sides = np.median(np.array(resampled)[trains], 0)
    if size is None and is_classification:
        size = _whole(median_sides * min(1, MAX_CLASSIFIED_SIDE / median_sides.max()))
    if size and dims == 3 and median_mm is not None:
        median_mm = median_mm * (median_sides / size).max()
    spacing_mm = None if median_mm is None else tuple(median_mm.round(6).tolist())
    return Grids(resampled, [size] * len(cases) if size else resampled, spacing_mm)


def _whole(sides: np.ndarray) -> Sides:
    return tuple(max(1, round(side)) for side in sides.tolist())


def _resampled(file: str, shape: Sides, own_mm: tuple[float, ...], median_mm: np.ndarray) -> Sides:
    sides = np.multiply(shape, own_mm) / median_mm
    if sides.prod() > MAX_VOXELS:
        raise InputError(
            f"At the median spacing of {shape_text(tuple(median_mm.round(2).tolist()))} mm, {file} "
            f"would be over the limit of {MAX_VOXELS:,} voxels. Check the spacing in its header."
        )
    return _whole(sides)
