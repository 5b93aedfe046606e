"""FAM's shape prior (Eq. 4-9), with the constants of the authors' generator."""

from dataclasses import dataclass

import cv2
import numpy as np

from fambench.errors import InputError

RELEASED_THRESHOLD = 70
MEDIAN_PASSES = 4
HEALTHY_QUANTILE, BRIGHT_QUANTILE = 0.25, 0.99
STEP_TOWARDS_BRIGHT = 0.2


def shape_prior(image: np.ndarray, lung: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """FAM's shape prior of one CT slice, which rises inside large bright regions of the lungs.

    Args:
        image: the slice as a 2-D uint8 array, in a lung window.
        lung: a bool array of the same shape, true inside the lungs.
        threshold: the grey level above which lung counts as bright. 70 gives the authors' prior.
            The default adapts to this slice's lungs.

    Returns:
        A float32 array of the image's shape, from 0 to 1. It is all 0 where nothing is bright.

    Example:
        >>> image = np.full((64, 64), 40, np.uint8)
        >>> image[20:40, 20:40] = 150
        >>> prior = shape_prior(image, np.ones((64, 64), bool))
        >>> float(prior[30, 30]), float(prior[5, 5])
        (1.0, 0.0)
    """
    image, lung = np.asarray(image), np.asarray(lung)
    if image.ndim != 2 or image.dtype != np.uint8 or not image.size:
        raise InputError(
            f"The image must be a 2-D uint8 array, not {image.dtype} of shape {image.shape}. "
            "Window Hounsfield units to 0-255 first."
        )
    if lung.shape != image.shape or lung.dtype != bool:
        raise InputError(
            f"The lung mask must be a bool array of shape {image.shape}, "
            f"not {lung.dtype} of shape {lung.shape}. Pass, for example, mask > 127."
        )
    if threshold is None:
        threshold = adaptive_threshold(lung_histogram(image, lung))
    if not 0 <= threshold <= 255:
        raise InputError(f"The threshold must lie between 0 and 255, not {threshold}.")
    return prior_stages(image, lung, threshold).prior


def lung_histogram(image: np.ndarray, lung: np.ndarray) -> np.ndarray:
    return np.bincount(image[lung], minlength=256)


def adaptive_threshold(histogram: np.ndarray) -> float:
    """A fixed step from healthy lung towards vessels, so that it follows the export's window."""
    cumulative = histogram.cumsum()
    quantiles = np.array([HEALTHY_QUANTILE, BRIGHT_QUANTILE])
    healthy, bright = np.searchsorted(cumulative, quantiles * cumulative[-1])
    return float(healthy + STEP_TOWARDS_BRIGHT * (bright - healthy))


def window_for(shape: tuple[int, ...]) -> int:
    """15 at a longer side of 752, and the nearest odd size in proportion elsewhere.

    It is never under 3, since a window of 1 would filter nothing.
    """
    return max(3, 2 * int(15 * max(shape) / 752 / 2) + 1)


@dataclass(frozen=True)
class PriorStages:
    bright: np.ndarray
    filtered: np.ndarray
    prior: np.ndarray


def prior_stages(image: np.ndarray, lung: np.ndarray, threshold: float) -> PriorStages:
    window = window_for(image.shape)
    bright = ((image > int(threshold)) & lung).view(np.uint8)
    filtered = _medians(bright, window)
    return PriorStages(bright, filtered, _depth_map(filtered, window))


def prior_support(image: np.ndarray, lung: np.ndarray, threshold: float) -> np.ndarray:
    """Where the prior is above 0. An opening commutes with that test, so no distance is needed."""
    window = window_for(image.shape)
    filtered = _medians(((image > int(threshold)) & lung).view(np.uint8), window)
    if filtered.all():
        return np.zeros(image.shape, bool)
    return cv2.morphologyEx(filtered, cv2.MORPH_OPEN, np.ones((window, window), np.uint8)).view(
        bool
    )


def _medians(bright: np.ndarray, window: int) -> np.ndarray:
    # A median commutes with a threshold, so each pass is a majority vote: one box filter.
    filtered = bright.copy()
    depth = cv2.CV_8U if window * window < 256 else cv2.CV_16U
    box = _box_around(filtered, window)
    for _ in range(MEDIAN_PASSES):
        region = filtered[box]
        votes = cv2.boxFilter(
            region, depth, (window, window), normalize=False, borderType=cv2.BORDER_REPLICATE
        )
        np.greater(votes, window * window // 2, out=region.view(bool))
    return filtered


def _box_around(mask: np.ndarray, margin: int) -> tuple[slice, slice]:
    """No step reaches beyond this box, so the rest of the slice is never touched."""
    left, top, width, height = cv2.boundingRect(mask)
    return np.s_[
        max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin
    ]


def _depth_map(regions: np.ndarray, window: int) -> np.ndarray:
    prior = np.zeros(regions.shape, np.float32)
    box = _box_around(regions, window)
    inside = np.ascontiguousarray(regions[box])
    if not 0 < cv2.countNonZero(inside) < inside.size:
        return prior
    distance = cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    opened = cv2.morphologyEx(distance, cv2.MORPH_OPEN, np.ones((window, window), np.uint8))
    low, high = cv2.minMaxLoc(opened)[:2]
    if high > low:
        np.divide(opened - np.float32(low), np.float32(high - low), out=prior[box])
    return prior
