"""From the numbers in a CT file to the 8-bit grey of a lung window."""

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
SETTING = "--intensity (data.intensity)"


def scale_of(values: np.ndarray, file: str, setting: Intensity) -> Intensity:
    # Eight bits hold no Hounsfield units, and the paper's data set mixes the two.
    if values.dtype == np.uint8 or not values.any():
        return "8-bit"
    return detect(values, file) if setting == "auto" else setting


def detect(values: np.ndarray, file: str) -> Intensity:
    low, high = float(values.min()), float(values.max())
    if low < -200:
        # A scanner's stored values may be negative too, in the padding around the field of view.
        air = np.count_nonzero((values >= -1100) & (values < -200))
        return "hu" if air >= np.count_nonzero(values > 700) else "hu+1024"
    # Resampling overshoots a window's ends a little.
    if values.dtype.kind == "f" and low >= -0.25 and high <= 1.25:
        return "unit"
    # Fractions that stay under 32 have been standardised, and no window brings those back.
    if (low >= -32 and 32 <= high <= 287) or (values.dtype.kind != "f" and 0 <= low <= high < 32):
        return "8-bit"
    if low >= 28000 and high < 65535:
        return "hu+32768"
    if low >= -32 and 287 < high <= 65535:
        # Metal exceeds 12 bits, so the bulk of the values decides.
        used = np.count_nonzero(values)
        if np.count_nonzero(values > 4095) < 0.01 * used:
            return "hu+1024"
        shifted = np.count_nonzero((values >= 28000) & (values < 37000))
        return "hu+32768" if shifted > 0.99 * used and high < 65535 else "16-bit"
    raise InputError(
        f"{file} has values from {low:g} to {high:g}, which are neither Hounsfield units nor a "
        f"window. Export it unnormalised, or set {SETTING} to one of: {', '.join(WINDOWS)}."
    )


def to_grey(values: np.ndarray, intensity: Intensity) -> np.ndarray:
    if values.dtype == np.uint8 and intensity == "8-bit":
        return np.ascontiguousarray(values)
    low, high = WINDOWS[intensity]
    scaled = (np.ascontiguousarray(values, np.float32) - low) * (255 / (high - low))
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)
