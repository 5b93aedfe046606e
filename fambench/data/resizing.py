"""Bringing pictures, volumes and their labels to the training grid."""

import cv2
import numpy as np

from fambench.data.decoding.masks import distinct
from fambench.records.data import Sides

Box = tuple[slice, ...]


def fitted_box(shape: Sides, grid: Sides) -> Box:
    """Where a picture lies when it is resized without distortion and centred on the grid."""
    scale = min(room / side for side, room in zip(shape, grid, strict=True))
    sides = [max(1, round(side * scale)) for side in shape]
    starts = [(room - side) // 2 for side, room in zip(sides, grid, strict=True)]
    return tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))


def sides_of(box: Box) -> Sides:
    return tuple(span.stop - span.start for span in box)


def padded(values: np.ndarray, box: Box, grid: Sides) -> np.ndarray:
    if values.shape[: len(grid)] == grid:
        return values
    whole = np.zeros(grid + values.shape[len(grid) :], values.dtype)
    whole[box] = values
    return whole


def resized(values: np.ndarray, sides: Sides) -> np.ndarray:
    """Shrinking averages areas, and enlarging is linear. One further axis holds channels."""
    if values.shape[: len(sides)] == sides:
        return values
    if values.ndim > len(sides):
        return np.stack([resized(channel, sides) for channel in np.moveaxis(values, -1, 0)], -1)
    if len(sides) == 3:
        slices = np.stack([resized(each, sides[1:]) for each in values])
        rows = slices.reshape(len(slices), -1)
        return resized(rows, (sides[0], rows.shape[1])).reshape(sides)
    method = cv2.INTER_AREA if sides[0] * sides[1] < values.size else cv2.INTER_LINEAR
    return cv2.resize(np.ascontiguousarray(values), sides[::-1], interpolation=method)


def resized_labels(labels: np.ndarray, sides: Sides) -> np.ndarray:
    """Each pixel gets the label that covers most of it. A tie goes to the higher label."""
    if labels.shape == sides:
        return labels
    winners, largest_share = np.zeros(sides, labels.dtype), np.zeros(sides, np.uint8)
    background_share = np.full(sides, 255, np.int16)
    for label in filter(None, distinct(labels)):
        share = resized((labels == label) * np.uint8(255), sides)
        winners[share >= largest_share] = label
        np.maximum(largest_share, share, out=largest_share)
        background_share -= share
    winners[background_share > largest_share] = 0
    return winners
