"""Reading windows of prepared samples, wherever those are kept."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np
import torch
from torch import Tensor

from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.networks.backbone import Normalisation
from fambench.records.base import Size
from fambench.records.variant import Control
from fambench.tasks.task import Batch
from fambench.training.sampler import other_samples

MAX_GPU_SHARE = 0.25


def _plane_names(data: PreparedData) -> list[str]:
    has = {
        "image": True,
        "prior": data.summary.has_prior,
        "label": data.summary.task != "classification",
    }
    return [name for name, is_there in has.items() if is_there]


def plane_bytes(data: PreparedData) -> int:
    return sum(data.plane(name).nbytes for name in _plane_names(data))


def home_for(data: PreparedData, device: torch.device) -> torch.device:
    """A GPU holds the data unless that would crowd out the networks."""
    if device.type != "cuda":
        return device
    capacity = torch.cuda.get_device_properties(device).total_memory
    return device if plane_bytes(data) <= MAX_GPU_SHARE * capacity else torch.device("cpu")


@lru_cache(maxsize=1)
def _planes(data: PreparedData, home: torch.device) -> dict[str, Tensor]:
    """Memory-mapped on a CPU. A GPU gets one copy for all the runs that share it."""
    # Copy-on-write only because torch has no read-only tensors; nothing is written.
    return {name: torch.from_numpy(data.plane(name, "c")).to(home) for name in _plane_names(data)}


@dataclass
class Windows:
    """By tensor operations alone, so that a CUDA graph can read samples of any size."""

    data: PreparedData
    split: Split
    home: torch.device
    control: Control | None = None
    # A pretrained network's own, which replaces the data's for 8-bit pictures.
    normalisation: Normalisation | None = None

    def __post_init__(self) -> None:
        data, summary = self.data, self.data.summary
        mean, std = data.mean, data.std
        if self.normalisation and summary.is_8_bit:
            mean, std = (
                np.tile(255 * np.array(each, np.float32), (len(mean), 1))
                for each in self.normalisation
            )
        prior_of = np.arange(summary.slices)
        if self.control == "other-prior":  # swapped within each side, so nothing crosses the split
            for side in (self.split.train, self.split.validation, self.split.test):
                prior_of[side] = other_samples(side, seed=0)
        self.planes = _planes(data, self.home)
        self.is_uniform = bool((data.shapes == data.shapes[0]).all())
        self.mean, self.std, self.prior_of = map(self.at_home, (mean, std, prior_of))
        self.shapes, self.offsets, self.category = (
            self.at_home(each).long() for each in (data.shapes, data.offsets, data.category)
        )

    def at_home(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.home)

    def read(self, samples: Tensor, origin: Tensor, size: Size) -> Batch:
        """Beyond a sample's edge the normalised image, the prior and the label are all 0."""
        stored, inside = self._gather("image", samples, origin, size)
        mean, std = (
            each[samples].view(len(samples), -1, *[1] * len(size)) for each in (self.mean, self.std)
        )
        image = (stored - mean) / std
        prior, target = None, self.category[samples]
        if "prior" in self.planes:
            prior = self._gather("prior", self.prior_of[samples], origin, size)[0]
            prior = _row_major(prior.float())
            prior = prior.zero_() if self.control == "zero-prior" else prior
        if "label" in self.planes:
            target = self._gather("label", samples, origin, size)[0]
        return Batch(_row_major(image if inside is None else image * inside), prior, target)

    def whole(self, samples: np.ndarray) -> Batch:
        """Samples of one size."""
        size, chosen = tuple(self.data.shapes[samples[0]].tolist()), self.at_home(samples)
        return self.read(chosen, chosen.new_zeros(len(chosen), len(size)), size)

    def _gather(
        self, name: str, samples: Tensor, origin: Tensor, size: Size
    ) -> tuple[Tensor, Tensor | None]:
        """N x channels x sides, and where that lies inside the sample; None if everywhere."""
        plane = self.planes[name]
        if self.is_uniform and size == self.data.summary.size:
            return plane.view(-1, *size, plane.shape[1]).index_select(0, samples).movedim(
                -1, 1
            ), None
        each = (len(samples), *[1] * len(size))
        place = samples.new_zeros(each)
        inside = place == 0
        for axis, side in enumerate(size):
            along = [side if other == axis else 1 for other in range(len(size))]
            at = origin[:, axis].view(each) + torch.arange(side, device=self.home).view(along)
            length = self.shapes[samples, axis].view(each)
            place = place * length + at.clamp_min(0).minimum(length - 1)
            inside = inside & (at >= 0) & (at < length)
        pixels = (place + self.offsets[samples].view(each)).view(len(samples) * prod(size))
        values = plane.index_select(0, pixels).view(len(samples), *size, -1).movedim(-1, 1)
        return values * inside[:, None], inside[:, None]


def _row_major(maps: Tensor) -> Tensor:
    """`contiguous` leaves one channel's strides alone, and convolutions would go channels-last."""
    return maps.flatten().view(maps.shape)


def moved(batch: Batch, device: torch.device) -> Batch:
    image, prior, target = batch
    return Batch(image.to(device), None if prior is None else prior.to(device), target.to(device))
