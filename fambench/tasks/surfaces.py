"""HD95 and surface Dice, from MONAI's distances between two surfaces."""

from math import hypot

import numpy as np
import torch

from fambench.records.overlap import SURFACE_TOLERANCE


def surface_scores(
    predicted: np.ndarray, true: np.ndarray, spacing: tuple[float, ...]
) -> tuple[float, float]:
    """`true` is not empty. An empty prediction gets the worst of both: the diagonal, and 0."""
    from monai.metrics.utils import get_edge_surface_distance  # takes seconds to import

    if not predicted.any():
        return hypot(*(side * step for side, step in zip(true.shape, spacing, strict=True))), 0.0
    # MONAI's two metrics would each find these distances, which is nearly all of their work.
    _, both_ways, _ = get_edge_surface_distance(
        torch.from_numpy(predicted), torch.from_numpy(true), spacing=spacing, symmetric=True
    )
    distances = [np.asarray(each) for each in both_ways]
    hd95 = max(float(np.quantile(each, 0.95)) for each in distances)
    return hd95, float(np.mean(np.concatenate(distances) <= SURFACE_TOLERANCE))
