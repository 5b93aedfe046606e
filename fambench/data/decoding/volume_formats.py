"""The headers of NIfTI, NRRD and MetaImage files, in NIfTI's terms."""

import re
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np

from fambench.data.decoding import files

MAX_DEFLATE_RATIO = 1032
MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


class Header(NamedTuple):
    shape: tuple[int, ...]  # three sides as they are stored, then the channels
    affine: np.ndarray  # to the right, the front and the top
    # Whether the affine says how the array lies in the patient. A bare array's does not.
    has_geometry: bool
    spacing_mm: np.ndarray | None
    load: Callable[[], np.ndarray]


def read_header(file: str) -> Header:
    with files.reading(file):
        return _nifti(file) if file.lower().endswith(files.NIFTI_SUFFIXES) else _itk(file)


def detached_data(file: str) -> list[str]:
    """The file that holds the voxels of a header such as scan.mhd."""
    if not file.lower().endswith((".mhd", ".nhdr")):
        return []
    with files.reading(file), Path(file).open(errors="replace") as header:
        named = re.findall(r"(?im)^(?:ElementDataFile\s*=|data ?file:)(.+)", header.read(2**16))
    return [str(path) for name in named if (path := Path(file).parent / name.strip()).is_file()]


def _is_placed(affine: np.ndarray) -> bool:
    """A scan resampled to 1 mm still has its origin; a bare array has none."""
    return bool(affine[:3, 3].any()) or not np.allclose(np.abs(affine[:3, :3]), np.eye(3))


def _nifti(file: str) -> Header:
    image: Any = nibabel.load(file)
    header = image.header
    # A damaged header must not make us allocate gigabytes for voxels that are not there.
    ratio = MAX_DEFLATE_RATIO if file.lower().endswith(".gz") else 1
    if prod(image.shape) * image.get_data_dtype().itemsize > ratio * Path(file).stat().st_size:
        raise EOFError("its header describes more voxels than it holds")
    shape = (*(*image.shape, 1, 1)[:3], prod(image.shape[3:]))
    # With both codes at 0, nibabel makes an affine up from the voxels' size.
    has_geometry = bool(header["sform_code"] or header["qform_code"]) and _is_placed(image.affine)
    spacing = nibabel.affines.voxel_sizes(image.affine)
    if np.allclose(spacing, 1):
        # Some tools keep the voxels' size beside a unit affine.
        spacing = np.where(header["pixdim"][1:4] > 0, header["pixdim"][1:4], 1).astype(float)
    unit = header.get_xyzt_units()[0]
    is_known = has_geometry or unit != "unknown" or not np.allclose(spacing, 1)
    return Header(
        shape,
        image.affine,
        has_geometry,
        spacing * MM_PER_UNIT.get(unit, 1) if is_known else None,
        lambda: np.asanyarray(image.dataobj).reshape(shape),
    )


def _itk(file: str) -> Header:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(file)
    reader.ReadImageInformation()
    size, dimension = reader.GetSize(), reader.GetDimension()
    axes = min(dimension, 3)
    spacing, affine = np.ones(3), np.eye(4)
    spacing[:axes] = reader.GetSpacing()[:axes]
    direction = np.reshape(reader.GetDirection(), (dimension, dimension))
    affine[:axes, :axes] = direction[:axes, :axes] * spacing[:axes]
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    affine[:2] *= -1  # ITK's axes point to the left and the back
    shape = (*(*size, 1, 1)[:3], prod(size[3:]) * reader.GetNumberOfComponents())

    def load() -> np.ndarray:
        # ITK gives the axes in reverse, and the components of a voxel last.
        voxels = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*size[::-1], -1)
        return voxels.transpose(*reversed(range(dimension)), dimension).reshape(shape)

    has_geometry = _is_placed(affine)
    return Header(shape, affine, has_geometry, spacing if has_geometry else None, load)
