"""Decoding one picture, as it is stored."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from fambench.data.decoding import files
from fambench.errors import InputError

GREY_TOLERANCE = 24  # JPEG tints a grey picture by less than this
UPRIGHT = 1
# For each EXIF orientation: whether to transpose, and then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip


class Picture(NamedTuple):
    values: np.ndarray  # height x width x channels; indices if there is a palette
    palette: np.ndarray | None = None  # 256 x 3
    # Whether the last channel says what is painted. In a TIFF it may as well be a measurement.
    has_alpha: bool = False
    is_lossy: bool = False
    orientation: int = UPRIGHT

    def channels(self) -> np.ndarray:
        """The picture as an image. Grey that was saved as colour has one channel."""
        values = self.values if self.palette is None else self.palette[self.values[..., 0]]
        if self.has_alpha:
            values = values[..., :-1]
        if values.shape[-1] == 3 and all((values[..., 0] == values[..., c]).all() for c in (1, 2)):
            return values[..., :1]
        return values


def read_picture(file: str, is_mask: bool = False) -> Picture:
    with files.reading(file):
        is_tiff = file.lower().endswith((".tif", ".tiff"))
        picture = _read_tiff(file, is_mask) if is_tiff else _read_with_pillow(file)
    files.require_real_numbers(file, picture.values)
    return picture if picture.orientation in _TURNS else picture._replace(orientation=UPRIGHT)


def turned(values: np.ndarray, orientation: int) -> np.ndarray:
    """As a viewer shows a picture of this EXIF orientation."""
    transposes, rows, columns = _TURNS.get(orientation, (False, 1, 1))
    return (values.swapaxes(0, 1) if transposes else values)[::rows, ::columns]


def is_grey(image: np.ndarray) -> bool:
    if image.shape[-1] != 3 or image.ndim != 3 or image.dtype != np.uint8:
        return image.shape[-1] == 1
    red, green, blue = cv2.split(image)
    return max(cv2.absdiff(red, green).max(), cv2.absdiff(blue, green).max()) <= GREY_TOLERANCE


def one_channel(grey: np.ndarray) -> np.ndarray:
    """An image that `is_grey`, without its axis of channels."""
    return grey[..., 0] if grey.shape[-1] == 1 else cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY)


def _several_pages(file: str) -> InputError:
    return InputError(f"{file} has several pages. Save one slice a file, or use NIfTI.")


def _read_with_pillow(file: str) -> Picture:
    with Image.open(file) as opened:
        files.require_within_limits(file, opened.size[::-1], 1)
        # Cameras append previews to a JPEG, which Pillow then calls an MPO.
        is_lossy = opened.format in ("JPEG", "MPO")
        if getattr(opened, "n_frames", 1) > 1 and not is_lossy:
            raise _several_pages(file)
        has_16_bits = any(";16" in str(tile[3]) for tile in opened.tile)
        has_alpha, palette = opened.has_transparency_data, None
        if opened.mode == "P":
            values, has_alpha = np.asarray(opened), False
            palette = np.resize(np.array(opened.getpalette(), np.uint8), (256, 3))
        elif len(opened.getbands()) == 1:
            values, has_alpha = np.asarray(opened), False
        elif has_16_bits:
            # Pillow checks the file, but keeps only the high byte of 16-bit colour.
            opened.load()
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            values = np.asarray(cv2.imdecode(np.fromfile(file, np.uint8), flags))[..., ::-1]
            has_alpha = False
        else:
            values = np.asarray(opened.convert("RGBA" if has_alpha else "RGB"))
        orientation = opened.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return Picture(_numbers(values), palette, has_alpha, is_lossy, orientation)


def _read_tiff(file: str, is_mask: bool) -> Picture:
    """Pillow has no mode for float64, 16-bit colour or many channels, and turns TIFFs itself."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        axes, shape = series.axes, series.shape
        # Given height x width x channels, tifffile writes each row as a page.
        if axes == "QYX" and shape[2] < min(shape[:2]) / 2:
            axes = "YXC"
        if axes.replace("S", "C") not in ("YX", "YXC", "CYX"):
            raise _several_pages(file)
        sides = shape[axes.index("Y")], shape[axes.index("X")]
        files.require_within_limits(file, sides, series.size // (sides[0] * sides[1]))
        values = np.moveaxis(series.asarray(), [axes.index("Y"), axes.index("X")], [0, 1])
        palette = None
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind in "bu":
            values = ~values
        elif page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = np.resize((page.colormap.T >> 8).astype(np.uint8), (256, 3))
        is_lossy = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        orientation = int(page.tags.valueof("Orientation", UPRIGHT))
        values = _numbers(values)
        has_alpha = values.shape[-1] in (2, 4) and any(page.extrasamples)
    has_alpha = has_alpha and (is_mask or bool((values[..., -1] == values[0, 0, -1]).all()))
    return Picture(values, palette, has_alpha, is_lossy, orientation)


def _numbers(values: np.ndarray) -> np.ndarray:
    native = np.dtype(np.uint8) if values.dtype == bool else values.dtype.newbyteorder("=")
    return np.atleast_3d(values.astype(native, copy=False))
