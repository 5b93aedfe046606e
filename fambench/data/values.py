"""From the numbers in a file to 8-bit grey and to yes-or-no masks."""

import cv2
import numpy as np

from fambench.errors import InputError
from fambench.records.data import Intensity

HU_WINDOW = (-1250, 250)  # recommended by the authors of the paper's data set
WINDOWS: dict[Intensity, tuple[float, float]] = {
    "8-bit": (0, 255),
    "unit": (0, 1),
    "16-bit": (0, 65535),
    "hu": HU_WINDOW,
    "hu+1024": (HU_WINDOW[0] + 1024, HU_WINDOW[1] + 1024),
    "hu+32768": (HU_WINDOW[0] + 32768, HU_WINDOW[1] + 32768),
}
MAX_DISTINCT_LABELS = 8


def detect_intensity(values: np.ndarray, file: str) -> Intensity:
    if values.dtype == np.uint8:
        return "8-bit"
    low, high = float(values.min()), float(values.max())
    if low < -200:
        return "hu"
    if low >= 0 and high <= 255:
        return "unit" if values.dtype.kind == "f" and high <= 1 else "8-bit"
    if low >= 28000 and high < 65535:
        return "hu+32768"
    if low >= 0 and high <= 65535:
        # Metal exceeds 12 bits, so the bulk of the values decides.
        return "hu+1024" if np.count_nonzero(values > 4095) < 0.01 * values.size else "16-bit"
    raise InputError(
        f"{file} has values from {low:g} to {high:g}, which are neither Hounsfield units nor a "
        f"window. Export it unnormalised, or set data.intensity to one of: {', '.join(WINDOWS)}."
    )


def to_grey(values: np.ndarray, intensity: Intensity) -> np.ndarray:
    if values.dtype == np.uint8 and intensity == "8-bit":
        return np.ascontiguousarray(values)
    low, high = WINDOWS[intensity]
    scaled = (np.ascontiguousarray(values, np.float32) - low) * (255 / (high - low))
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def to_labels(values: np.ndarray, file: str, lossy: bool) -> np.ndarray:
    """Whole-number labels, with 0 for background. Blurred masks come back as 0 and 255."""
    if values.dtype.kind == "f":
        whole = np.rint(values)
        # A resampled 0/1 mask has fractions at its edges, and rounding cuts those at one half.
        values = whole.astype(np.int32)
    if values.dtype == np.uint16 and values.max() > 32767:
        values = (values >> 8).astype(np.uint8)
    values = np.ascontiguousarray(values)
    if values.min() < 0:
        raise InputError(f"{file} has negative values, so it is no mask. Check the pairing.")
    if values.dtype != np.uint8 or not (peak := int(values.max())):
        return values
    if lossy and peak < 32:
        raise InputError(
            f"{file} is a JPEG mask with values up to {peak}: compression has destroyed its "
            "labels. Save masks as PNG."
        )
    if not lossy and (peak < 128 or len(distinct_values(values)) <= MAX_DISTINCT_LABELS):
        return values
    return (values > _lowest_plateau(values) / 2).view(np.uint8) * np.uint8(255)


def distinct_values(labels: np.ndarray) -> list[int]:
    if labels.dtype != np.uint8:
        return np.unique(labels).tolist()
    return np.flatnonzero(cv2.calcHist([labels], [0], None, [256], [0, 256])).tolist()


def _lowest_plateau(blurred: np.ndarray) -> float:
    """The grey level of the faintest label: edges and JPEG ringing are never flat."""
    window = np.ones((5, 5), np.uint8)
    low, high = cv2.erode(blurred, window), cv2.dilate(blurred, window)
    flat = blurred[(high - low < 16) & (low > 48)]
    return float(np.quantile(flat, 0.05)) if flat.size else float(blurred.max())
