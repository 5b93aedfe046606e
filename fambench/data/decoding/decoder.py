"""Reading a case's files into arrays that lie on one another."""

from typing import NamedTuple

import numpy as np

from fambench.data.decoding import files, pictures, volumes
from fambench.data.decoding.masks import Mask, number_mask, picture_mask
from fambench.data.listing import Case
from fambench.errors import InputError
from fambench.records.data import Reading

EXIF_SETTING = "--exif (data.exif)"
GUESSED_AXIS_NOTE = (
    "Volumes without geometry were sliced along the axis that their shape suggests. "
    "Check on the contact sheet that the slices are axial."
)
LOWEST_HU = -8192  # what some scanners write outside their field of view


class Decoded(NamedTuple):
    """A picture's arrays have a height and a width, and a volume's have slices before those."""

    image: np.ndarray  # with channels last
    masks: list[Mask]
    lung: Mask | None
    prior: np.ndarray | None
    spacing_mm: tuple[float, ...] | None = None
    is_axis_guessed: bool = False


def read_mask(file: str) -> Mask:
    """As it is stored, without any EXIF rotation."""
    if files.is_volume(file):
        return number_mask(_one_map(volumes.open_volume(file).read(), file), file)
    return picture_mask(pictures.read_picture(file, is_mask=True), file)


def read_channels(file: str) -> np.ndarray:
    if files.is_volume(file):
        return volumes.open_volume(file).read()
    return pictures.read_picture(file).channels()


def decode(case: Case, reading: Reading) -> Decoded:
    decoded = _volume(case) if files.is_volume(case.image) else _picture(case, reading)
    if decoded.image.dtype == np.uint16 and _is_wrapped(decoded.image, reading):
        return decoded._replace(image=decoded.image.view(np.int16))
    return decoded


def _is_wrapped(image: np.ndarray, reading: Reading) -> bool:
    """Cast to uint16, negative Hounsfield units land just under 65,536, far from the others."""
    if reading.intensity != "auto":
        return reading.intensity == "hu"
    if image.max() < 2**15:
        return False
    signed = image.view(np.int16)
    far = np.count_nonzero((signed < LOWEST_HU) | (signed > 4095))
    # -1 is also the white of a saturated picture.
    return bool(far < 0.002 * image.size and np.count_nonzero(signed < -1) > 0.01 * image.size)


def _one_map(values: np.ndarray, file: str) -> np.ndarray:
    if values.shape[-1] != 1:
        raise InputError(
            f"{file} has {values.shape[-1]} channels, so it is not one volume or map. "
            "Save it with one number in each pixel."
        )
    return values[..., 0]


def _stacked(channels: list[np.ndarray]) -> np.ndarray:
    return channels[0] if len(channels) == 1 else np.concatenate(channels, -1)


def _volume(case: Case) -> Decoded:
    opened = {file: volumes.open_volume(file, case.has_square_slices) for file in case.files()}
    first = opened[case.image]
    for other in opened.values():
        volumes.require_same_geometry(first, other)

    def mask(file: str) -> Mask:
        return number_mask(_one_map(opened[file].read(), file), file)

    return Decoded(
        _stacked([opened[file].read() for file in case.images]),
        [mask(file) for file in case.masks],
        mask(case.lung) if case.lung else None,
        _one_map(opened[case.prior].read(), case.prior) if case.prior else None,
        first.spacing_mm,
        is_axis_guessed=not first.header.has_geometry,
    )


def _picture(case: Case, reading: Reading) -> Decoded:
    stored = {
        file: pictures.read_picture(file, is_mask=file in case.masks or file == case.lung)
        for file in case.files()
    }
    applies_exif = _applies_exif(stored, reading)

    def placed(file: str, values: np.ndarray) -> np.ndarray:
        return pictures.turned(values, stored[file].orientation) if applies_exif else values

    def mask(file: str) -> Mask:
        found = picture_mask(stored[file], file)
        return found._replace(values=placed(file, found.values))

    shapes = {file: placed(file, picture.values).shape[:2] for file, picture in stored.items()}
    for file, shape in shapes.items():
        files.require_same_shape(case.image, shapes[case.image], file, shape)
    prior = None
    if case.prior:
        prior = placed(case.prior, _one_map(stored[case.prior].channels(), case.prior))
    return Decoded(
        _stacked([placed(file, stored[file].channels()) for file in case.images]),
        [mask(file) for file in case.masks],
        mask(case.lung) if case.lung else None,
        prior,
    )


def _applies_exif(stored: dict[str, pictures.Picture], reading: Reading) -> bool:
    """Only some labelling tools turn a picture as its EXIF tag says before a mask is drawn."""
    if reading.exif != "auto":
        return reading.exif == "apply"
    if len({picture.orientation for picture in stored.values()}) == 1:
        return True
    fits_stored = len({picture.values.shape[:2] for picture in stored.values()}) == 1
    shapes = {pictures.turned(p.values, p.orientation).shape[:2] for p in stored.values()}
    if fits_stored and len(shapes) == 1:
        rotated = next(file for file, p in stored.items() if p.orientation != pictures.UPRIGHT)
        raise InputError(
            f"{rotated} has an EXIF rotation that the other files of its case lack. Set "
            f"{EXIF_SETTING} to apply if the masks were drawn on the picture as a viewer shows "
            "it, or to ignore if they were drawn on it as it is stored."
        )
    return not fits_stored
