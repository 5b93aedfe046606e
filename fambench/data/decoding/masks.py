"""From the numbers in a mask file to whole-number labels."""

from typing import NamedTuple

import cv2
import numpy as np

from fambench.errors import InputError

MAX_DISTINCT_LABELS = 8


class Labels(NamedTuple):
    values: np.ndarray  # 0 is background
    found: list[int]  # without 0
    was_blurred: bool  # then the values are 0 and 255, whatever labels it once had


def to_labels(values: np.ndarray, file: str, lossy: bool) -> Labels:
    if values.dtype.kind == "f":
        # A resampled 0/1 mask has fractions at its edges, and rounding cuts those at one half.
        values = np.rint(values).astype(np.int64)
    if values.min() < 0:
        raise InputError(f"{file} has negative values, so it is no mask. Check the pairing.")
    peak = int(values.max())
    if not peak:
        return Labels(values, [], False)
    if peak > 65535 or 255 < peak < 32768:
        return Labels(values, distinct_labels(values), False)
    grey = np.ascontiguousarray(values >> 8 if peak > 255 else values, np.uint8)
    if lossy and peak < 32:
        raise InputError(
            f"{file} is a JPEG mask with values up to {peak}: compression has destroyed its "
            "labels. Save masks as PNG."
        )
    found = distinct_labels(grey)
    if lossy or _is_blurred(grey, found):
        return Labels((grey > _lowest_plateau(grey) / 2).view(np.uint8) * np.uint8(255), [], True)
    if peak > 255:
        return Labels(values, distinct_labels(values), False)
    return Labels(grey, found, False)


def distinct_labels(values: np.ndarray) -> list[int]:
    if values.dtype != np.uint8:
        return np.unique(values[values > 0]).tolist()
    counts = cv2.calcHist([values], [0], None, [256], [0, 256]).ravel()
    return (np.flatnonzero(counts[1:]) + 1).tolist()


def _is_blurred(grey: np.ndarray, found: list[int]) -> bool:
    """Labels fill areas, whereas the greys that resizing leaves are many, or lie along edges."""
    if found[-1] < 128 or len(found) < 2:
        return False
    if len(found) >= MAX_DISTINCT_LABELS:
        return True
    corner = grey[:-1, :-1]
    flat = (corner == grey[1:, :-1]) & (corner == grey[:-1, 1:]) & (corner == grey[1:, 1:])
    return not np.isin(corner[flat], found[:-1]).any()


def _lowest_plateau(blurred: np.ndarray) -> float:
    """The grey level of the faintest label: edges and JPEG ringing are never flat."""
    window = np.ones((5, 5), np.uint8)
    low, high = cv2.erode(blurred, window), cv2.dilate(blurred, window)
    flat = blurred[(high - low < 16) & (low > 48)]
    return float(np.quantile(flat, 0.05)) if flat.size else float(blurred.max())
