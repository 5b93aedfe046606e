"""Decoding one NIfTI volume into axial slices."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import nibabel
import numpy as np

from fambench.data.decoding import files
from fambench.errors import InputError
from fambench.records.base import shape_text

# For each axis that the slices may lie on: the axes of slices, rows and columns.
_AXES = {0: (0, 1, 2), 1: (1, 2, 0), 2: (2, 1, 0)}


@dataclass(frozen=True)
class Volume:
    """A NIfTI file whose header has been read, turned so that axial slices come first."""

    file: str
    shape: tuple[int, ...]  # slices, height, width
    affine: np.ndarray  # from a voxel's slice, row and column, before the flips in `read`
    has_geometry: bool
    _image: Any
    _orientation: np.ndarray
    _axes: tuple[int, ...]

    def read(self) -> np.ndarray:
        with files.reading(self.file):
            values = np.asanyarray(self._image.dataobj).reshape(_three_sides(self._image.shape))
        files.require_finite(self.file, values)
        turned = nibabel.apply_orientation(values, self._orientation)
        return turned.transpose(self._axes)[:, ::-1, ::-1]


def _three_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1)[:3]


def open_volume(file: str) -> Volume:
    with files.reading(file):
        image: Any = nibabel.load(file)
    if prod(image.shape[3:]) != 1 or len(image.shape) < 2 or 0 in image.shape:
        raise InputError(f"{file} is {shape_text(image.shape)}, not one volume. Keep the CT alone.")
    if image.get_data_dtype().kind not in "uif":
        raise InputError(f"{file} holds colour or complex voxels. Export one number a voxel.")
    if not np.isfinite(image.affine).all() or np.linalg.matrix_rank(image.affine[:3, :3]) < 3:
        raise InputError(f"{file} has a degenerate affine. Export it again with its geometry.")
    stored = _three_sides(image.shape)
    orientation = nibabel.io_orientation(image.affine)
    sides = [stored[axis] for axis in np.argsort(orientation[:, 0])]
    has_geometry = _has_geometry(image)
    axes = _AXES[2 if has_geometry else _likely_slice_axis(sides)]
    shape = tuple(sides[axis] for axis in axes)
    files.require_within_limits(file, shape)
    affine = image.affine @ nibabel.orientations.inv_ornt_aff(orientation, stored)
    return Volume(file, shape, affine[:, [*axes, 3]], has_geometry, image, orientation, axes)


def _has_geometry(image: Any) -> bool:
    """A scan resampled to 1 mm still has its origin; a bare array has none."""
    has_origin = image.affine[:3, 3].any() and (
        image.header["sform_code"] or image.header["qform_code"]
    )
    return bool(has_origin) or not np.allclose(np.abs(image.affine[:3, :3]), np.eye(3))


def _likely_slice_axis(sides: list[int]) -> int:
    """The side that is by far the shortest, else the odd one beside a square, else the last."""
    shortest, middle, _ = sorted(sides)
    if shortest < middle / 2:
        return sides.index(shortest)
    odd = [axis for axis, side in enumerate(sides) if sides.count(side) == 1]
    return odd[0] if len(odd) == 1 else 2


def require_same_geometry(image: Volume, mask: Volume) -> None:
    files.require_same_shape(image.file, image.shape, mask.file, mask.shape)
    corners = np.array(list(product(*[(0, side - 1) for side in image.shape], [1]))).T
    offsets_mm = (mask.affine - image.affine)[:3] @ corners
    # In voxels, because half of a thick slice is several pixels.
    if np.abs(np.linalg.solve(image.affine[:3, :3], offsets_mm)).max() > 0.5:
        distance_mm = np.linalg.norm(offsets_mm, axis=0).max()
        raise InputError(
            f"{mask.file} has another geometry than {image.file}: their voxels lie up to "
            f"{distance_mm:.1f} mm apart. Resample the mask onto the image, or copy its affine."
        )
