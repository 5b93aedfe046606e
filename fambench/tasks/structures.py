"""What a segmentation network is asked to find: classes, or nnU-Net's overlapping regions."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np
import torch
from torch import Tensor

from fambench.records.data import DataSummary


@dataclass(frozen=True)
class Structures:
    """A prediction holds a code for each pixel: its class, or a bit for each region."""

    # The label values of each structure, by its name. The background is none.
    labels: dict[str, list[int]]
    # Whether each has a sigmoid of its own, as one class and regions do, or all share a softmax.
    are_independent: bool

    @classmethod
    def of(cls, data: DataSummary) -> "Structures":
        if data.regions:
            return cls(data.regions, True)
        names = data.class_names
        distinct = [f"{n} ({i})" if names.count(n) > 1 else n for i, n in enumerate(names)]
        return cls({name: [i] for i, name in enumerate(distinct) if i}, data.classes == 2)

    @property
    def outputs(self) -> list[list[int]]:
        """The label values that each logit stands for."""
        own = list(self.labels.values())
        return own if self.are_independent else [[0], *own]

    @cached_property
    def code_of_label(self) -> np.ndarray:
        count = len(self.labels)
        codes = np.zeros(256, np.min_scalar_type(2**count - 1 if self.are_independent else count))
        for number, values in enumerate(self.labels.values()):
            codes[values] += 1 << number if self.are_independent else number + 1
        return codes

    def mask(self, codes: np.ndarray, number: int) -> np.ndarray:
        return codes & (1 << number) > 0 if self.are_independent else codes == number + 1

    def one_hot(self, target: Tensor) -> Tensor:
        """By comparisons alone, since a CUDA graph cannot take a table from the host."""
        planes = [reduce(or_, (target == value for value in values)) for values in self.outputs]
        return torch.cat(planes, 1).float()
