"""Lung masks from the image alone, for data that comes without them.

Dense lesions are as bright as the chest wall, so the mask errs on the side of holding too much.
"""

import cv2
import numpy as np

from fambench.data.resizing import fitted_box, resized, sides_of
from fambench.records.data import Sides

WORKING_SIDE = 192
AIR_LIMIT = 0.85  # of the way from air to soft tissue; ground glass lies below it
# Radii, as shares of the longer side.
TABLE_RADIUS, CLOSING_RADIUS, MARGIN_RADIUS = 0.015, 0.08, 0.005
MIN_AREA = 0.0005


def segment_lungs(image: np.ndarray) -> np.ndarray:
    if is_blanked_outside_lungs(image):
        return filled(image > 0).astype(bool)
    lungs = _lungs_at_working_size(resized(image, working_sides(image.shape)))
    return cv2.resize(lungs * np.uint8(255), image.shape[::-1]) > 127


def working_sides(shape: Sides) -> Sides:
    return sides_of(fitted_box(shape, (WORKING_SIDE, WORKING_SIDE)))


def is_blanked_outside_lungs(image: np.ndarray) -> bool:
    """Mostly zeros, with nothing where the heart and spine would be."""
    height, width = image.shape
    middle = image[height * 2 // 5 : height * 3 // 5 + 1, width * 2 // 5 : width * 3 // 5 + 1]
    if cv2.countNonZero(image) > 0.5 * image.size:
        return False
    outlined = filled(image > 0)
    has_no_holes = cv2.countNonZero(image) > 0.95 * cv2.countNonZero(outlined)
    return has_no_holes and cv2.countNonZero(middle) < 0.9 * middle.size


def _lungs_at_working_size(image: np.ndarray) -> np.ndarray:
    lungs = np.zeros_like(image)
    _, solid = cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)
    if solid.all() or not solid.any():
        return lungs
    air, tissue = np.median(image[solid == 0]), np.median(image[solid == 1])
    outline = body_outline(solid)
    dark = (image < air + AIR_LIMIT * (tissue - air)).view(np.uint8)
    count, regions, stats, _ = cv2.connectedComponentsWithStats(dark, connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    # Mostly, not wholly, inside the outline: a cropped scan may cut a lung open.
    inside = np.bincount(regions[outline], minlength=count) > 0.8 * areas
    is_lung = inside & (areas > MIN_AREA * image.size)
    for region in np.flatnonzero(is_lung[1:]) + 1:
        # One region at a time, so that the closing does not bridge the heart.
        lungs |= _closed((regions == region).view(np.uint8))
    return cv2.dilate(filled(lungs), _disc(MARGIN_RADIUS))


def body_outline(solid: np.ndarray) -> np.ndarray:
    """The convex hull of the body, without the table."""
    body = cv2.morphologyEx(filled(solid), cv2.MORPH_OPEN, _disc(TABLE_RADIUS))
    contours, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = np.zeros_like(solid)
    if contours:
        cv2.fillConvexPoly(outline, cv2.convexHull(max(contours, key=cv2.contourArea)), (1,))
    return outline.view(bool)


def _closed(region: np.ndarray) -> np.ndarray:
    """Closing by a large disc, through distance transforms, whose cost ignores the radius."""
    radius = round(CLOSING_RADIUS * WORKING_SIDE)
    pad = radius + 1
    left, top, width, height = cv2.boundingRect(region)
    box = np.s_[top : top + height, left : left + width]
    outside = 1 - np.pad(region[box], pad)
    grown = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_5) <= radius
    shrunk = cv2.distanceTransform(grown.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) > radius
    region[box] |= shrunk[pad:-pad, pad:-pad]
    return region


def filled(mask: np.ndarray) -> np.ndarray:
    canvas = mask.astype(np.uint8, order="C")
    contours, _ = cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(canvas, contours, -1, (1,), cv2.FILLED)


def _disc(radius: float) -> np.ndarray:
    side = 2 * round(radius * WORKING_SIDE) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
