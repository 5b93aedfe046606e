"""Where each training patch is cut, and how it is changed.

All of it is drawn from the seed before the first step, so every variant gets the same patches, a
step number resumes them, and a CUDA graph can read them from the device.
"""

from collections.abc import Sequence
from math import ceil, cos, radians, sin
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fambench.data.prepared import PreparedData
from fambench.records.base import Size
from fambench.tasks.task import Batch, Ranges

FOREGROUND_SHARE = 1 / 3  # of patches, as in nnU-Net


class Draws(NamedTuple):
    """A row for each drawn sample. A window is read at `origin`, and the patch sampled from it."""

    window: Size
    origin: np.ndarray
    # For `affine_grid`; None if the window is the patch.
    theta: np.ndarray | None
    # Gamma, gain and offset.
    tone: np.ndarray | None


def draw(
    data: PreparedData,
    samples: np.ndarray,
    patch: Size,
    ranges: Ranges,
    kinds: Sequence[str],
    seed: int,
) -> Draws:
    # A generator for each purpose, so that leaving one kind out changes no other.
    placing, shifting, turning, flipping, toning = np.random.default_rng([seed, 1]).spawn(5)
    count, dims, sides = len(samples), len(patch), np.array(patch)
    start = _starts(data, samples, sides, placing)
    tone = None
    if "intensity" in kinds:
        gamma, gain, offset = toning.uniform(-1, 1, (3, count))
        tone = np.stack([ranges.gamma**gamma, ranges.gain**gain, ranges.offset * offset], 1)
    if not {"spatial", "flip"} & set(kinds):
        return Draws(patch, start, None, tone)

    matrix, reach = np.tile(np.eye(dims), (count, 1, 1)), 1.0
    if "spatial" in kinds:
        start = start + np.rint(ranges.shift * sides * shifting.uniform(-1, 1, (count, dims)))
        matrix = _turns_and_zooms(count, dims, ranges, turning)
        widest = radians(min(45, ranges.degrees))
        reach = ranges.zoom * (cos(widest) + sin(widest) * max(patch[-2:]) / min(patch[-2:]))
    if "flip" in kinds and ranges.flipped_sides:
        matrix[..., -ranges.flipped_sides :] *= flipping.choice(
            [-1, 1], (count, 1, ranges.flipped_sides)
        )
    window = np.minimum([ceil(reach * side) for side in patch], data.summary.largest_size)
    centre, room = start + sides / 2, np.maximum(0, data.shapes[samples] - window)
    origin = np.rint(centre - window / 2).clip(0, room)
    linear, shift = matrix * sides / window[:, None], 2 * (centre - origin) / window - 1
    # `affine_grid` counts the sides from the last.
    theta = np.concatenate([linear[:, ::-1, ::-1], shift[:, ::-1, None]], 2)
    return Draws(tuple(window.tolist()), origin.astype(np.int64), theta, tone)


def _starts(
    data: PreparedData, samples: np.ndarray, patch: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Each patch's first pixel. A sample that is smaller than the patch lies in its middle."""
    room = data.shapes[samples] - patch
    anywhere = np.floor(generator.random(room.shape) * (room + 1))
    points = data.foreground[samples, generator.integers(data.foreground.shape[1], size=len(room))]
    near = np.rint(points - patch * generator.uniform(0.25, 0.75, room.shape))
    is_aimed = (generator.random((len(room), 1)) < FOREGROUND_SHARE) & (points >= 0)
    inside = np.where(is_aimed, near, anywhere).clip(0, np.maximum(0, room))
    return np.where(room > 0, inside, room // 2).astype(np.int64)


def _turns_and_zooms(
    count: int, dims: int, ranges: Ranges, generator: np.random.Generator
) -> np.ndarray:
    """Volumes turn within their slices, which is sound however thick those are."""
    turn, zoom = generator.uniform(-1, 1, (2, count)) * (generator.random(count) < ranges.resampled)
    angle, matrix = np.radians(ranges.degrees * turn), np.tile(np.eye(dims), (count, 1, 1))
    matrix[:, -2, -2] = matrix[:, -1, -1] = np.cos(angle)
    matrix[:, -1, -2], matrix[:, -2, -1] = np.sin(angle), -np.sin(angle)
    return matrix * (ranges.zoom**zoom)[:, None, None]


def augmented(windows: Batch, patch: Size, theta: Tensor | None, tone: Tensor | None) -> Batch:
    """The prior and the labels move with the image. Only the image changes its tone."""
    image, prior, target = windows
    if theta is not None:
        grid = F.affine_grid(theta, [len(image), 1, *patch], align_corners=False)
        image = F.grid_sample(image, grid, align_corners=False)
        if prior is not None:
            prior = F.grid_sample(prior, grid, align_corners=False)
        if target.ndim > 1:
            target = F.grid_sample(target.float(), grid, "nearest", align_corners=False).byte()
    if tone is not None:
        gamma, gain, offset = tone.T.reshape(3, -1, *[1] * (image.ndim - 1))
        within = list(range(1, image.ndim))
        low = image.amin(within, keepdim=True)
        span = (image.amax(within, keepdim=True) - low).clamp_min(torch.finfo(image.dtype).tiny)
        image = (((image - low) / span) ** gamma * span + low) * gain + offset
    return Batch(image, prior, target)
