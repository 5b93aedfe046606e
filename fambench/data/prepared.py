"""A prepared data set: memory-mapped arrays in the cache."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from fambench.records.data import DataSummary

LESION_BIT, LUNG_BIT = 1, 2
PLANES = {"image": np.uint8, "masks": np.uint8, "prior": np.float16}


@dataclass(frozen=True)
class PreparedData:
    """Every plane is slices x height x width. `image` is zero outside supplied lung masks."""

    folder: Path

    @cached_property
    def summary(self) -> DataSummary:
        return DataSummary.model_validate_json((self.folder / "summary.json").read_bytes())

    def plane(self, name: str, mode: Literal["r", "c"] = "r") -> np.ndarray:
        shape = (self.summary.slices, *self.summary.size)
        return np.memmap(self.folder / f"{name}.bin", PLANES[name], mode, shape=shape)

    @property
    def patient(self) -> np.ndarray:
        """Each slice's patient, numbered from 0; all 0 where there are no patient ids."""
        return np.load(self.folder / "patient.npy")

    @property
    def positive(self) -> np.ndarray:
        """Whether each slice has a lesion at its own size."""
        return np.load(self.folder / "positive.npy")

    @property
    def examples(self) -> Path:
        """A few slices at their own size, with the stages of their priors."""
        return self.folder / "examples.npz"
