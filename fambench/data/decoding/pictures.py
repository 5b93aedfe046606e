"""Decoding one PNG, JPEG, TIFF or BMP file."""

import cv2
import numpy as np
from PIL import ExifTags, Image

from fambench.data.decoding import files
from fambench.data.decoding.masks import MAX_DISTINCT_LABELS
from fambench.errors import InputError

GREY_TOLERANCE = 24  # JPEG tints a grey picture by less than this


def read_picture(file: str, is_mask: bool) -> tuple[np.ndarray, bool]:
    """The picture's values on one channel, and whether its compression is lossy."""
    with files.reading(file), Image.open(file) as picture:
        files.require_within_limits(file, picture.size[::-1])
        if getattr(picture, "n_frames", 1) > 1:
            raise InputError(f"{file} has several pages. Save one slice a file, or use NIfTI.")
        if picture.format == "JPEG" and picture.getexif().get(ExifTags.Base.Orientation, 1) > 1:
            raise InputError(
                f"{file} has an EXIF rotation, which only some labelling tools apply. "
                "Save it as a PNG that lies the same way as its mask."
            )
        lossy = picture.format == "JPEG" or picture.info.get("compression") == "jpeg"
        if len(picture.getbands()) == 1 and picture.mode not in ("P", "1"):
            values = np.asarray(picture)
        elif is_mask and picture.mode == "P":
            values = _palette_labels(picture)
        else:
            rgba = _rgba(picture, file)
            values = _colour_labels(rgba, lossy) if is_mask else _grey(rgba, file)
    files.require_finite(file, values)
    return values, lossy


def _rgba(picture: Image.Image, file: str) -> np.ndarray:
    has_16_bits = any(";16" in str(tile[3]) for tile in getattr(picture, "tile", []))
    rgba = np.asarray(picture.convert("RGBA"))
    if not has_16_bits:
        return rgba
    # Pillow has checked the file, but keeps only the high byte of 16-bit colour.
    deep = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return np.dstack([np.asarray(deep)[..., ::-1], rgba[..., 3]])


def _grey(rgba: np.ndarray, file: str) -> np.ndarray:
    red, green, blue, _ = cv2.split(rgba)
    if max(cv2.absdiff(red, green).max(), cv2.absdiff(blue, green).max()) > GREY_TOLERANCE:
        raise InputError(f"{file} is in colour. Export the CT in grey, without any overlay.")
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY)


def _palette_labels(picture: Image.Image) -> np.ndarray:
    """The indices are the labels, unless an optimiser has dealt them out."""
    indices = np.asarray(picture)
    brightest = np.asarray(picture.convert("RGB")).max(2)
    first_colour = (picture.getpalette() or [])[:3]
    black_has_moved = any(first_colour) and not brightest.all()
    has_shades = len(np.unique(indices)) > MAX_DISTINCT_LABELS
    return brightest if black_has_moved or has_shades else indices


def _colour_labels(rgba: np.ndarray, lossy: bool) -> np.ndarray:
    red, green, blue, alpha = cv2.split(rgba)
    painted = alpha > alpha.max() / 2
    brightest = np.maximum(np.maximum(red, green), blue) * painted
    if not brightest.any():
        # Black paint on a transparent layer, or a blank mask.
        return brightest if painted.all() else painted * np.uint8(255)
    if lossy or len(np.unique(brightest)) > MAX_DISTINCT_LABELS:
        return brightest
    # Red and green are equally bright, so their grey levels tell them apart.
    return np.maximum(cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY), 1) * (brightest > 0)
