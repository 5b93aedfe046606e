"""The limits and checks that apply to a file of any format."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from PIL import Image

from fambench.errors import InputError
from fambench.records.base import shape_text
from fambench.records.data import MAX_SIDE

MAX_FILE_BYTES = 8 * 2**30
MAX_VOXELS = 2**31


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
            f"{file} is over the limit of {MAX_SIDE} pixels a side. Shrink it."
        ) from error
    except (
        OSError, EOFError, ValueError, SyntaxError, zlib.error, ImageFileError, HeaderDataError,
    ) as error:  # fmt: skip
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{file} is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def require_within_limits(file: str, shape: tuple[int, ...]) -> None:
    """`shape` ends with the height and the width."""
    if max(shape[-2:]) > MAX_SIDE or prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{file} is {shape_text(shape)}, over the limit of {MAX_SIDE} pixels a side and "
            f"{MAX_VOXELS:,} voxels. Shrink it."
        )


def require_finite(file: str, values: np.ndarray) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{file} holds NaN or infinite values. Replace them, and export it again.")


def require_same_shape(
    image: str, image_shape: tuple[int, ...], mask: str, mask_shape: tuple[int, ...]
) -> None:
    if image_shape != mask_shape:
        raise InputError(
            f"{mask} is {shape_text(mask_shape)} but {image} is {shape_text(image_shape)}. "
            "Export the mask at its image's size."
        )
