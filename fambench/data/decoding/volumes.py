"""Decoding one volume into axial slices."""

from dataclasses import dataclass
from itertools import product

import nibabel
import numpy as np

from fambench.data.decoding import files
from fambench.data.decoding.volume_formats import Header, read_header
from fambench.errors import InputError

# For each axis that the slices may lie on: the axes of slices, rows and columns.
_AXES = {0: (0, 1, 2), 1: (1, 2, 0), 2: (2, 1, 0)}


@dataclass(frozen=True)
class Volume:
    """A file whose header has been read, turned so that axial slices come first."""

    file: str
    shape: tuple[int, ...]  # slices, height, width
    spacing_mm: tuple[float, ...] | None
    affine: np.ndarray  # from a voxel's slice, row and column, before the flips in `read`
    header: Header
    _orientation: np.ndarray
    _axes: tuple[int, ...]

    def read(self) -> np.ndarray:
        """Slices x height x width x channels."""
        with files.reading(self.file):
            values = self.header.load()
            files.require_real_numbers(self.file, values)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        turned = nibabel.apply_orientation(values, self._orientation)
        return turned.transpose(*self._axes, 3)[:, ::-1, ::-1]


def open_volume(file: str, has_square_slices: bool = True) -> Volume:
    header = read_header(file)
    if min(header.shape) < 1:
        raise InputError(f"{file} holds no voxels. Export it again.")
    if not np.isfinite(header.affine).all() or np.linalg.matrix_rank(header.affine[:3, :3]) < 3:
        raise InputError(f"{file} has a degenerate affine. Export it again with its geometry.")
    orientation = nibabel.io_orientation(header.affine)
    order = np.argsort(orientation[:, 0])
    sides = [header.shape[axis] for axis in order]
    spacing = np.ones(3) if header.spacing_mm is None else header.spacing_mm[order]
    axis = 2 if header.has_geometry else _likely_slice_axis(sides, spacing, has_square_slices)
    axes = _AXES[axis]
    shape = tuple(sides[axis] for axis in axes)
    files.require_within_limits(file, shape, header.shape[3])
    affine = header.affine @ nibabel.orientations.inv_ornt_aff(orientation, header.shape[:3])
    # Rounded, since NIfTI stores 0.7 as 0.699999988.
    spacing_mm = tuple(float(f"{spacing[each]:.6g}") for each in axes)
    known_mm = None if header.spacing_mm is None else spacing_mm
    return Volume(file, shape, known_mm, affine[:, [*axes, 3]], header, orientation, axes)


def _likely_slice_axis(sides: list[int], spacing: np.ndarray, has_square_slices: bool) -> int:
    """By far the shortest side, else the odd one beside a square, the thickest, or the last."""
    shortest, middle, _ = sorted(sides)
    if shortest < middle / 2:
        return sides.index(shortest)
    odd = [axis for axis, side in enumerate(sides) if sides.count(side) == 1]
    return odd[0] if has_square_slices and len(odd) == 1 else 2 - int(spacing[::-1].argmax())


def require_same_geometry(image: Volume, other: Volume) -> None:
    files.require_same_shape(image.file, image.shape, other.file, other.shape)
    corners = np.array(list(product(*[(0, side - 1) for side in image.shape], [1]))).T
    offsets_mm = (other.affine - image.affine)[:3] @ corners
    # In voxels, because half of a thick slice is several pixels.
    if np.abs(np.linalg.solve(image.affine[:3, :3], offsets_mm)).max() > 0.5:
        distance_mm = np.linalg.norm(offsets_mm, axis=0).max()
        raise InputError(
            f"{other.file} has another geometry than {image.file}: their voxels lie up to "
            f"{distance_mm:.1f} mm apart. Resample it onto the image, or copy its affine."
        )
