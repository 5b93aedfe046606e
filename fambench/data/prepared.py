"""A prepared data set: memory-mapped arrays in the cache."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fambench.records.data import DataSummary

IGNORED = 255
FOREGROUND_POINTS = 32


def plane_dtype(name: str, is_8_bit: bool) -> np.dtype:
    is_float = name == "prior" or (name == "image" and not is_8_bit)
    return np.dtype(np.float16 if is_float else np.uint8)


class Truth(NamedTuple):
    """A prediction is cropped to `box` and resized to `label.shape` before it is scored."""

    label: np.ndarray
    box: tuple[slice, ...]
    # For a slice of a volume there are three numbers, the distance between slices first.
    spacing_mm: tuple[float, ...] | None


@dataclass(frozen=True)
class PreparedData:
    """Samples stored end to end, channels last. It pickles as its folder alone."""

    folder: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return PreparedData, (self.folder,)

    @cached_property
    def summary(self) -> DataSummary:
        return DataSummary.model_validate_json((self.folder / "summary.json").read_bytes())

    @cached_property
    def _index(self) -> dict[str, np.ndarray]:
        with np.load(self.folder / "index.npz") as columns:
            return dict(columns)

    def plane(self, name: str, mode: Literal["r", "c"] = "r") -> np.ndarray:
        """All samples' "image", "label", "prior" or "lung", as pixels x channels."""
        dtype = plane_dtype(name, self.summary.is_8_bit)
        channels = self.summary.channels if name == "image" else 1
        shape = (int(self.offsets[-1]), channels)
        return np.memmap(self.folder / f"{name}.bin", dtype, mode, shape=shape)

    def sample(self, name: str, index: int) -> np.ndarray:
        """One sample's view of a plane: its sides, then the channels."""
        pixels = self.plane(name)[self.offsets[index] : self.offsets[index + 1]]
        return pixels.reshape(*self.shapes[index], -1)

    def truth(self, index: int) -> Truth:
        """The label at the sample's own size."""
        start, stop = self._index["truth_offsets"][index : index + 2].tolist()
        packed = np.fromfile(self.folder / "truth.bin", np.uint8, stop - start, offset=start)
        label = np.frombuffer(bytearray(zlib.decompress(packed.data)), np.uint8)
        box = tuple(slice(*ends) for ends in self._index["box"][index].tolist())
        spacing = self._index["spacing_mm"][index]
        spacing_mm = tuple(spacing.tolist()) if spacing.all() else None
        return Truth(label.reshape(self._index["own_shapes"][index]), box, spacing_mm)

    @property
    def shapes(self) -> np.ndarray:
        """Each sample's sides on the training grid."""
        return self._index["shapes"]

    @property
    def offsets(self) -> np.ndarray:
        """Each sample's first pixel, and then the number of all pixels."""
        return self._index["offsets"]

    @property
    def mean(self) -> np.ndarray:
        """Samples x channels. A network's input is (stored - mean) / std."""
        return self._index["mean"]

    @property
    def std(self) -> np.ndarray:
        return self._index["std"]

    @property
    def category(self) -> np.ndarray:
        """Each sample's class; all 0 unless the task is classification."""
        return self._index["category"]

    @property
    def positive(self) -> np.ndarray:
        """Whether each sample has foreground at its own size; all true in classification."""
        return self._index["positive"]

    @property
    def foreground(self) -> np.ndarray:
        """Samples x points x dims: where to aim patches, or -1 in a sample without foreground."""
        shape = (self.summary.slices, FOREGROUND_POINTS, self.summary.dims)
        if self.summary.task == "classification":
            return np.broadcast_to(np.int32(-1), shape)
        return np.memmap(self.folder / "foreground.bin", np.int32, "c", shape=shape)

    @property
    def patient(self) -> np.ndarray:
        """Each sample's unit of analysis, numbered from 0.

        Slices of lung CT without ids may all be one person's, so there it is 0 throughout.
        """
        if self.summary.task == "lung-ct" and not self.summary.patients:
            return np.zeros_like(self.group)
        return self.group

    @property
    def group(self) -> np.ndarray:
        """Samples that share an id, a file or a picture share this number."""
        return self._index["group"]

    @property
    def picture(self) -> np.ndarray:
        """Identical samples share this number."""
        return self._index["picture"]

    @property
    def scan(self) -> np.ndarray:
        """Each sample's scan. The slices of one volume are consecutive and in order."""
        return self._index["scan"]

    @property
    def part(self) -> np.ndarray:
        """Each sample's `Part` of the given split; all training where none was given."""
        return self._index["part"]

    @property
    def examples(self) -> Path:
        """An .npz file of a few samples, for the contact sheet."""
        return self.folder / "examples.npz"
