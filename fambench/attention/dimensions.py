"""What lets one class serve 2-D and 3-D maps."""

import torch.nn.functional as F
from torch import Tensor, nn

from fambench.errors import InputError
from fambench.records.base import shape_text

CONV: dict[int, type[nn.Conv2d | nn.Conv3d]] = {2: nn.Conv2d, 3: nn.Conv3d}
BATCH_NORM: dict[int, type[nn.BatchNorm2d | nn.BatchNorm3d]] = {
    2: nn.BatchNorm2d,
    3: nn.BatchNorm3d,
}
SIDES = {2: "H x W", 3: "D x H x W"}
LINEAR_RESIZE = {2: "bilinear", 3: "trilinear"}


def checked_dims(spatial_dims: int) -> int:
    if spatial_dims not in (2, 3):
        raise InputError(f"spatial_dims must be 2 or 3, not {spatial_dims!r}.")
    return spatial_dims


def require_map(features: Tensor, spatial_dims: int) -> None:
    """Torch would take a batch of 2-D maps for one 3-D map without a batch."""
    if features.ndim != spatial_dims + 2:
        raise InputError(
            f"This block was built with spatial_dims={spatial_dims}, so it takes "
            f"N x C x {SIDES[spatial_dims]}, not {shape_text(features.shape)}."
        )


def spatial_axes(features: Tensor) -> tuple[int, ...]:
    return tuple(range(2, features.ndim))


def per_channel(values: Tensor, features: Tensor) -> Tensor:
    """N x C values, with an axis of length 1 for each spatial axis of the features."""
    return values[(..., *[None] * (features.ndim - 2))]


def resize_like(maps: Tensor, target: Tensor, align_corners: bool = False) -> Tensor:
    mode = LINEAR_RESIZE[target.ndim - 2]
    return F.interpolate(maps, target.shape[2:], mode=mode, align_corners=align_corners)
