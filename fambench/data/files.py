"""Decoding one picture or one NIfTI volume."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from PIL import Image

from fambench.errors import InputError
from fambench.records.base import shape_text
from fambench.records.data import MAX_SIDE

MAX_FILE_BYTES = 8 * 2**30
MAX_VOXELS = 2**31
GREY_TOLERANCE = 24  # JPEG tints a grey picture by less than this


@contextmanager
def _reading(file: str) -> Iterator[None]:
    try:
        if Path(file).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is over the limit of 8 GiB for one file. Split it.")
        yield
    except InputError:
        raise
    except (
        OSError, EOFError, ValueError, SyntaxError, zlib.error,
        ImageFileError, HeaderDataError, Image.DecompressionBombError,
    ) as error:  # fmt: skip
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{file} is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def _check_size(file: str, shape: tuple[int, ...]) -> None:
    if max(shape[:2]) > MAX_SIDE or prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{file} is {shape_text(shape)}, over the limit of {MAX_SIDE} pixels a side and "
            f"{MAX_VOXELS:,} voxels. Shrink it."
        )


def read_picture(file: str, is_mask: bool) -> tuple[np.ndarray, bool]:
    """The picture's values on one channel, and whether its compression is lossy."""
    with _reading(file), Image.open(file) as picture:
        _check_size(file, picture.size)
        if getattr(picture, "n_frames", 1) > 1:
            raise InputError(f"{file} has several pages. Save one slice a file, or use NIfTI.")
        values = _mask_values(picture) if is_mask else _grey_values(picture, file)
        return values, picture.format == "JPEG" or picture.info.get("compression") == "jpeg"


def _grey_values(picture: Image.Image, file: str) -> np.ndarray:
    if len(picture.getbands()) == 1 and picture.mode not in ("P", "1"):
        return _finite(np.asarray(picture), file)
    red, green, blue = (np.asarray(band, np.int16) for band in picture.convert("RGB").split())
    if max(np.abs(red - green).max(), np.abs(blue - green).max()) > GREY_TOLERANCE:
        raise InputError(f"{file} is in colour. Export the CT in grey, without any overlay.")
    return np.asarray(picture.convert("L"))


def _mask_values(picture: Image.Image) -> np.ndarray:
    if picture.mode == "P":
        indices = np.asarray(picture)
        brightest = np.asarray(picture.convert("RGB")).max(2)
        # Indices are the labels, unless an optimiser has moved black away from index 0.
        return brightest if (indices[brightest == 0] != 0).any() and brightest.any() else indices
    if picture.mode == "1":
        return np.asarray(picture.convert("L"))
    if len(picture.getbands()) == 1:
        return np.asarray(picture)
    red, green, blue, alpha = map(np.asarray, picture.convert("RGBA").split())
    return np.maximum(np.maximum(red, green), blue) * (alpha > 127)


def _finite(values: np.ndarray, file: str) -> np.ndarray:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{file} holds NaN or infinite values. Replace them, and export it again.")
    return values


@dataclass(frozen=True)
class Volume:
    """A NIfTI file whose header has been read, turned so that axial slices come first."""

    file: str
    shape: tuple[int, int, int]  # slices, height, width
    affine: np.ndarray
    slice_axis_guessed: bool
    _image: Any
    _orientation: np.ndarray
    _axes: tuple[int, ...]

    def read(self) -> np.ndarray:
        with _reading(self.file):
            values = np.asanyarray(self._image.dataobj).reshape(_three_sides(self._image.shape))
        turned = nibabel.apply_orientation(_finite(values, self.file), self._orientation)
        return turned.transpose(self._axes)[:, ::-1, ::-1]


def _three_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1)[:3]


def open_volume(file: str) -> Volume:
    with _reading(file):
        image: Any = nibabel.load(file)
    if prod(image.shape[3:]) != 1 or len(image.shape) < 2:
        raise InputError(f"{file} is {shape_text(image.shape)}, not one volume. Keep the CT alone.")
    stored = _three_sides(image.shape)
    _check_size(file, stored)
    orientation = nibabel.io_orientation(image.affine)
    if np.isnan(orientation).any():
        raise InputError(f"{file} has a degenerate affine. Export it again with its geometry.")
    sides = [stored[axis] for axis in np.argsort(orientation[:, 0])]
    # An array saved without geometry may have its slices on any axis: the odd side gives it away.
    has_geometry = not np.allclose(np.abs(image.affine[:3, :3]), np.eye(3))
    odd = [axis for axis in (0, 1) if sides[axis] < sides[1 - axis] == sides[2]]
    guessed = bool(odd) and not has_geometry
    axes = (odd[0], 2, 1 - odd[0]) if guessed else (2, 1, 0)
    affine = image.affine @ nibabel.orientations.inv_ornt_aff(orientation, stored)
    shape = (sides[axes[0]], sides[axes[1]], sides[axes[2]])
    return Volume(file, shape, affine, guessed, image, orientation, axes)


def require_same_geometry(image: Volume, mask: Volume) -> None:
    require_same_shape(image.file, image.shape, mask.file, mask.shape)
    far_corner = np.array([*image.shape[::-1], 1])
    corners = np.array([[0, 0, 0, 1], far_corner]).T
    distance_mm = np.abs((image.affine - mask.affine) @ corners).max()
    if distance_mm > 0.5 * np.linalg.norm(image.affine[:3, :3], axis=0).max():
        raise InputError(
            f"{mask.file} has another geometry than {image.file}: their voxels lie up to "
            f"{distance_mm:.1f} mm apart. Resample the mask onto the image, or copy its affine."
        )


def require_same_shape(
    image: str, image_shape: tuple[int, ...], mask: str, mask_shape: tuple[int, ...]
) -> None:
    if image_shape != mask_shape:
        raise InputError(
            f"{mask} is {shape_text(mask_shape)} but {image} is {shape_text(image_shape)}. "
            "Export the mask at its image's size."
        )
