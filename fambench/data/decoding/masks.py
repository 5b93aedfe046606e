"""From the numbers or colours in one mask file to its labels."""

from typing import NamedTuple

import cv2
import numpy as np

from fambench.data.decoding.pictures import Picture
from fambench.errors import InputError

FEW_LABELS = 8
MAX_COUNTED_LABEL = 32  # labels under this were counted from 1, and are no shades of grey
DARK = 48  # JPEG's ringing stays below this
Colour = tuple[int, ...]


class Label(NamedTuple):
    """A value or a palette's index; for a colour, its grey level."""

    number: int
    colour: Colour | None = None
    is_index: bool = False


class Mask(NamedTuple):
    values: np.ndarray
    # What each of the values stands for.
    labels: dict[int, Label]
    # A blurred mask is cut into 0 and 255. These are the darkest and brightest colours it had.
    blurred_shades: np.ndarray | None = None


def distinct(values: np.ndarray) -> list[int]:
    """Quicker than sorting all pixels, since labels come in runs."""
    flat = values.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist()


def colour_label(colour: Colour) -> Label:
    if len(set(colour)) == 1:
        return Label(colour[0])
    grey = cv2.cvtColor(np.array([[colour]], np.uint8), cv2.COLOR_RGB2GRAY).item()
    return Label(max(1, int(grey)), colour)


def picture_mask(picture: Picture, file: str) -> Mask:
    if picture.palette is not None:
        indices, palette = picture.values[..., 0], picture.palette
        found = distinct(indices)
        if len(found) >= FEW_LABELS and _is_one_hue(palette[found]) and _is_blurred(indices, found):
            return _cut_at_half(palette[indices], file)
        return Mask(indices, {i: Label(i, tuple(palette[i].tolist()), True) for i in found})
    colours = _painted(picture)
    if colours.shape[-1] == 1:
        return number_mask(colours[..., 0], file, picture.is_lossy)
    if colours.shape[-1] != 3 or colours.dtype != np.uint8:
        raise InputError(
            f"{file} has {colours.shape[-1]} channels of {colours.dtype}. Save a mask with one "
            "label in each pixel, or in 8-bit colour."
        )
    if picture.is_lossy:
        return _cut_at_half(colours, file)
    packed = cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0]
    found = distinct(packed)
    used = np.array(found, "<u4").view(np.uint8).reshape(-1, 4)[:, :3]
    if len(found) >= FEW_LABELS and _is_blurred(packed, found):
        cut = _cut_at_half(colours, file)
        return cut if _is_one_hue(used) else cut._replace(blurred_shades=used)
    labels = (colour_label(tuple(colour)) for colour in used.tolist())
    return Mask(packed, dict(zip(found, labels, strict=True)))


def number_mask(values: np.ndarray, file: str, is_lossy: bool = False) -> Mask:
    if values.dtype.kind == "f":
        # A resampled 0/1 mask has fractions at its edges, and rounding cuts those at one half.
        values = np.rint(values)
    low, peak = int(values.min()), int(values.max())
    if is_lossy and 0 < peak < MAX_COUNTED_LABEL:
        raise InputError(
            f"{file} is a JPEG mask with values up to {peak}: compression has destroyed its "
            "labels. Save masks as PNG."
        )
    values = np.ascontiguousarray(values, np.uint8 if low >= 0 and peak <= 255 else np.int64)
    found = distinct(values)
    is_bright = low >= 0 and (128 <= peak <= 255 or 32768 <= peak <= 65535)
    has_shades = is_bright and len(found) > 2 and found[-2] >= MAX_COUNTED_LABEL
    if peak and (is_lossy or (has_shades and _is_blurred(values, found))):
        grey = values >> 8 if peak > 255 else values
        return _cut_at_half(grey.astype(np.uint8)[..., None], file)
    return Mask(values, {value: Label(value) for value in found})


def _painted(picture: Picture) -> np.ndarray:
    """The picture's channels, black wherever it is transparent."""
    if picture.has_alpha:
        alpha = picture.values[..., -1:]
        painted = alpha > alpha.max() / 2
        if not painted.all():
            colours = picture.values[..., :-1] * painted
            # Black paint on a transparent layer leaves only the layer's outline.
            return Picture(colours).channels() if colours.any() else painted * np.uint8(255)
    return picture.channels()


def _is_one_hue(colours: np.ndarray) -> bool:
    bright = colours[colours.max(1) > DARK].astype(float)
    return bool(bright.size) and np.ptp(bright / bright.max(1, keepdims=True), axis=0).max() < 0.2


def _is_blurred(values: np.ndarray, found: list[int]) -> bool:
    """Labels fill areas, whereas the shades that resizing leaves lie along edges."""
    between = found[1:-1]
    rows = values.reshape(-1, values.shape[-1])
    corner = rows[:-1, :-1]
    is_flat = (corner == rows[1:, :-1]) & (corner == rows[:-1, 1:]) & (corner == rows[1:, 1:])
    if len(found) < FEW_LABELS:
        return not np.isin(corner[is_flat], between).any()
    # Enlarging a blurred mask flattens some of its shades, but only in narrow steps.
    is_wide = is_flat[:-1, :-1] & is_flat[1:, 1:] & is_flat[:-1, 1:] & is_flat[1:, :-1]
    return bool(np.isin(between, corner[:-1, :-1][is_wide]).mean() < 0.5)


def _cut_at_half(colours: np.ndarray, file: str) -> Mask:
    """Cut at half of the faintest label's height. Edges and JPEG's ringing are never flat."""
    rows = colours.reshape(-1, *colours.shape[-2:])
    brightness = np.maximum.reduce([rows[..., channel] for channel in range(rows.shape[-1])])
    if DARK < brightness.min() < 255 - DARK:
        raise InputError(
            f"{file} is blurred and has no black background, so it is no usable mask. Are images "
            "and masks swapped? If not, save the masks as PNG, without smoothing or a colour map."
        )
    window = np.ones((5, 5), np.uint8)
    low, high = cv2.erode(brightness, window), cv2.dilate(brightness, window)
    is_plateau = (high - low < 16) & (low > DARK)
    height, shades = float(brightness.max()), np.empty((0, 3))
    if is_plateau.any():
        plateaus = rows[is_plateau]
        plateaus = plateaus[:: 1 + len(plateaus) // 4096]
        height = float(np.quantile(plateaus.max(1), 0.05))
        shades = np.broadcast_to(np.quantile(plateaus, [0.02, 0.98], axis=0), (2, 3))
    values = (brightness > height / 2).reshape(colours.shape[:-1]) * np.uint8(255)
    return Mask(values, {value: Label(value) for value in distinct(values)}, shades)
