"""Prepared slices as tensors on the training device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fambench.data.prepared import LESION_BIT, PreparedData
from fambench.data.splits import Split
from fambench.records.training import Control
from fambench.training.sampler import other_slices


class Batches:
    """On a CPU the planes stay memory-mapped. On a GPU they are copied once, at 4 bytes a pixel."""

    def __init__(
        self, data: PreparedData, split: Split, device: torch.device, control: Control | None
    ) -> None:
        self.device, self.control = device, control
        # Copy-on-write only because torch has no read-only tensors; nothing is written.
        planes = (data.plane(name, mode="c") for name in ("image", "masks", "prior"))
        self.image, self.masks, self.prior = map(self.on_device, planes)
        prior_of = np.arange(len(self.image))
        if control == "other-prior":  # swapped within each side, so nothing crosses the split
            for side in (split.train, split.test):
                prior_of[side] = other_slices(side, seed=0)
        self.prior_of = self.on_device(prior_of)

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def __getitem__(self, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Images, priors and lesion masks, each N x 1 x H x W in [0, 1]."""
        image = self.image.index_select(0, indices)[:, None] / 255
        prior = self.prior.index_select(0, self.prior_of[indices])[:, None].float()
        lesion = (self.masks.index_select(0, indices)[:, None] & LESION_BIT).float()
        return image, prior.zero_() if self.control == "zero-prior" else prior, lesion

    def in_chunks(self, indices: np.ndarray) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for chunk in self.on_device(indices).split(chunk_length(self.image.shape)):
            yield self[chunk]


def chunk_length(shape: tuple[int, ...]) -> int:
    return max(1, min(8, 2**17 // (shape[-2] * shape[-1])))
