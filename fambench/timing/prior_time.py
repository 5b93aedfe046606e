"""The time that making the lung prior takes."""

from itertools import count

import cv2

from fambench.data.lung_ct.phantom import phantom_slice
from fambench.data.lung_ct.prior import shape_prior
from fambench.records.base import Shape
from fambench.timing.sampling import time_calls


def prior_ms(shape: Shape) -> float:
    """On a phantom slice with a lesion. Timed apart, since OpenCV's threads disturb torch's."""
    slices = (phantom_slice(0, index) for index in count())
    sample = next(each for each in slices if each.lesion.mean() > 0.02)
    image = cv2.resize(sample.image, shape[:1:-1])
    lung = cv2.resize(sample.lung.astype("uint8"), shape[:1:-1]) > 0
    timings = time_calls({"prior": lambda: shape_prior(image, lung)}, 0.1, "cpu")
    return shape[0] * timings.median_ms("prior")
