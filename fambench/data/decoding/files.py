"""The formats, limits and checks that apply to any image file."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image

from fambench.errors import InputError
from fambench.records.base import shape_text

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm")
NIFTI_SUFFIXES = (".nii.gz", ".nii")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
FORMATS = "PNG, JPEG, TIFF, BMP, GIF, PPM, NIfTI, NRRD or MHA"
MAX_FILE_BYTES = 8 * 2**30
MAX_FILE_SIDE = 8192
MAX_VOXELS = 2**31
MAX_CHANNELS = 256


def is_volume(file: str) -> bool:
    return file.lower().endswith(VOLUME_SUFFIXES)


def is_readable(file: str) -> bool:
    return file.lower().endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES)


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Turns whatever goes wrong with the file into one message."""
    try:
        if Path(file).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is over the limit of 8 GiB for one file. Split it.")
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{file} cannot be opened ({error.strerror}). Check its link and its permissions."
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{file} is over the limit of {MAX_FILE_SIDE} pixels a side. Shrink it."
        ) from error
    except MemoryError as error:
        raise InputError(
            f"{file} does not fit in the memory that is free. Shrink it, or allow more memory."
        ) from error
    # Five libraries decode files, and each has errors of its own for a damaged one.
    except Exception as error:
        cause = " ".join(str(error).split())[-200:]
        raise InputError(
            f"{file} is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def require_within_limits(file: str, sides: tuple[int, ...], channels: int) -> None:
    """`sides` ends with the height and the width."""
    if max(sides[-2:]) > MAX_FILE_SIDE or prod(sides) * channels > MAX_VOXELS:
        raise InputError(
            f"{file} is {shape_text(sides)}, over the limit of {MAX_FILE_SIDE} pixels a side and "
            f"{MAX_VOXELS:,} values. Shrink it."
        )
    if channels > MAX_CHANNELS:
        raise InputError(
            f"{file} has {channels} channels, over the limit of {MAX_CHANNELS}. Keep fewer."
        )


def require_real_numbers(file: str, values: np.ndarray) -> None:
    if values.dtype.kind not in "uif":
        raise InputError(f"{file} holds colour or complex voxels. Export real numbers.")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{file} holds NaN or infinite values. Replace them, and export it again.")


def require_same_shape(
    image: str, image_shape: tuple[int, ...], other: str, other_shape: tuple[int, ...]
) -> None:
    if image_shape != other_shape:
        raise InputError(
            f"{other} is {shape_text(other_shape)} but {image} is {shape_text(image_shape)}. "
            "Export the mask, and any other file of the case, at its image's size."
        )
