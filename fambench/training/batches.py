"""Prepared slices as batches on the training device."""

from collections.abc import Iterator
from math import prod

import numpy as np
import torch
from torch import Tensor

from fambench.data.prepared import LESION_BIT, PreparedData
from fambench.data.splits import Split
from fambench.records.variant import Control
from fambench.tasks.task import Batch
from fambench.training.sampler import other_slices

MAX_GPU_SHARE = 0.25


class Batches:
    """The planes stay memory-mapped if `home` is the CPU, and else are copied there once."""

    def __init__(
        self,
        data: PreparedData,
        split: Split,
        device: torch.device,
        control: Control | None,
        home: torch.device | None = None,
    ) -> None:
        self.device, self.control, self.home = device, control, home or device
        # Copy-on-write only because torch has no read-only tensors; nothing is written.
        planes = (data.plane(name, mode="c") for name in ("image", "masks", "prior"))
        self.image, self.masks, self.prior = map(self.at_home, planes)
        prior_of = np.arange(len(self.image))
        if control == "other-prior":  # swapped within each side, so nothing crosses the split
            for side in (split.train, split.test):
                prior_of[side] = other_slices(side, seed=0)
        self.prior_of = self.at_home(prior_of)

    def at_home(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.home)

    def __getitem__(self, indices: Tensor) -> Batch:
        """Images, priors and lesion masks, each N x 1 x H x W in [0, 1]."""
        image = self._fetch(self.image, indices) / 255
        prior = self._fetch(self.prior, self.prior_of[indices]).float()
        lesion = (self._fetch(self.masks, indices) & LESION_BIT).float()
        return Batch(image, prior.zero_() if self.control == "zero-prior" else prior, lesion)

    def _fetch(self, plane: Tensor, indices: Tensor) -> Tensor:
        chosen = plane.index_select(0, indices)[:, None]
        if self.home == self.device:
            return chosen
        return chosen.pin_memory().to(self.device, non_blocking=True)  # pinned, so as not to wait

    def in_chunks(self, indices: np.ndarray) -> Iterator[Batch]:
        for chunk in self.at_home(indices).split(chunk_length(self.image.shape)):
            yield self[chunk]


def plane_bytes(data: PreparedData) -> int:
    """A byte a pixel for the image and for the masks, and two for the prior."""
    return 4 * data.summary.slices * prod(data.summary.size)


def home_for(data: PreparedData, device: torch.device, cuda_graph: bool) -> torch.device:
    """A GPU holds the data unless that crowds out the network. A graph cannot read the host's."""
    if device.type == "cuda" and not cuda_graph:
        capacity = torch.cuda.get_device_properties(device).total_memory
        if plane_bytes(data) > MAX_GPU_SHARE * capacity:
            return torch.device("cpu")
    return device


def chunk_length(shape: tuple[int, ...]) -> int:
    return max(1, min(8, 2**17 // (shape[-2] * shape[-1])))
