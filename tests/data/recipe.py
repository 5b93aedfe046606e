"""The authors' prior as its recipe is worded, with none of our short cuts."""

import numpy as np
from scipy import ndimage


def released_prior(image, lung, threshold, window):
    smooth = image * lung
    for _ in range(4):
        smooth = ndimage.median_filter(smooth, window, mode="nearest")
    regions = smooth > threshold
    if regions.all():
        return np.zeros(image.shape)
    opened = ndimage.grey_opening(ndimage.distance_transform_edt(regions), (window, window))
    spread = np.ptp(opened)
    return (opened - opened.min()) / spread if spread else np.zeros(image.shape)
