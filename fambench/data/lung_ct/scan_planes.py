"""Turning one scan into lungs, priors and arrays of the training size."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from fambench.data.lung_ct import prior
from fambench.data.lung_ct.lungs import segment_lungs
from fambench.data.prepared import LESION_BIT, LUNG_BIT
from fambench.data.source import Scan
from fambench.records.base import Size

THRESHOLD_SAMPLE = 32


@dataclass(frozen=True)
class FullSlice:
    """A slice at its own size."""

    image: np.ndarray
    lesion: np.ndarray
    lung: np.ndarray
    lung_supplied: bool
    stages: prior.PriorStages

    def planes(self, size: Size) -> dict[str, np.ndarray]:
        lesion, lung = (_fit(m * np.uint8(255), size) > 127 for m in (self.lesion, self.lung))
        # Supplied lung masks are labels, so every block's network gets what the prior gets.
        image = self.image * self.lung if self.lung_supplied else self.image
        return {
            "image": _fit(image, size),
            "masks": lesion * np.uint8(LESION_BIT) | lung * np.uint8(LUNG_BIT),
            "prior": _fit(self.stages.prior, size).astype(np.float16),
        }


def full_slices(scan: Scan, threshold: float | None) -> Iterator[FullSlice]:
    read = scan.open()

    def with_lungs(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        image, lesion, lung = read(index)
        return image, lesion, segment_lungs(image) if lung is None else lung, lung is not None

    # A sample fixes the threshold, so that memory does not grow with the length of the scan.
    spread = np.linspace(0, scan.length - 1, min(scan.length, THRESHOLD_SAMPLE))
    sample = {index: with_lungs(index) for index in spread.round().astype(int).tolist()}
    if threshold is None:
        histograms = [prior.lung_histogram(image, lung) for image, _, lung, _ in sample.values()]
        threshold = prior.adaptive_threshold(np.sum(histograms, axis=0))
    for index in range(scan.length):
        image, lesion, lung, supplied = sample.pop(index) if index in sample else with_lungs(index)
        yield FullSlice(image, lesion, lung, supplied, prior.prior_stages(image, lung, threshold))


def _fit(plane: np.ndarray, size: Size) -> np.ndarray:
    """Resize without distortion, and centre on zeros."""
    if plane.shape == size:
        return plane
    scale = min(size[0] / plane.shape[0], size[1] / plane.shape[1])
    height, width = (max(1, round(side * scale)) for side in plane.shape)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    fitted = np.zeros(size, plane.dtype)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    fitted[top : top + height, left : left + width] = cv2.resize(
        plane, (width, height), interpolation=method
    )
    return fitted
