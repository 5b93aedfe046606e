"""A sample as the contact sheet shows it."""

import numpy as np

from fambench.data.prepared import IGNORED
from fambench.data.resizing import fitted_box, resized, resized_labels, sides_of
from fambench.data.samples import Arrays

MAX_SIDE = 512


def example_of(planes: Arrays, category: int) -> Arrays:
    if planes["image"].ndim == 4:
        planes = {name: plane[_telling_slice(planes)] for name, plane in planes.items()}
    image = _displayable(planes["image"])
    sides = image.shape[:2]
    if max(sides) > MAX_SIDE:
        sides = sides_of(fitted_box(sides, (MAX_SIDE, MAX_SIDE)))
    label = resized_labels(planes["label"], sides) if "label" in planes else np.array(category)
    example = {"image": resized(image, sides), "label": label}
    if "prior" in planes:
        example["prior"] = resized(planes["prior"].astype(np.float32), sides)
    return example


def _telling_slice(planes: Arrays) -> int:
    """The one with the most foreground, or else the middle one."""
    if "label" in planes:
        areas = ((planes["label"] > 0) & (planes["label"] != IGNORED)).sum((1, 2))
        if areas.any():
            return int(areas.argmax())
    return len(planes["image"]) // 2


def _displayable(image: np.ndarray) -> np.ndarray:
    """8-bit colour as it is. Of anything else the first channel, stretched."""
    if image.dtype == np.uint8 and image.shape[-1] == 3:
        return image
    grey = image[..., 0].astype(np.float32)
    low, high = np.percentile(grey, [0.5, 99.5])
    return np.rint(255 * ((grey - low) / ((high - low) or 1)).clip(0, 1)).astype(np.uint8)
