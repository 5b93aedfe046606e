"""Which labels a whole set of masks holds. One file alone cannot say what its labels mean."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fambench.data.decoding.decoder import read_mask
from fambench.data.decoding.masks import DARK, Label
from fambench.data.threads import in_threads
from fambench.errors import InputError

MAX_LABELS = 254  # beside the background and the ignore label, in one byte
MAX_PALETTE_ENTRIES = 65536


@dataclass
class Census:
    first_file: dict[Label, str] = field(default_factory=dict)
    # For each label, the number of masks in which it fills most of the border.
    on_border: Counter[Label] = field(default_factory=Counter)
    # Whether any one mask holds two labels beside 0.
    has_mixed_mask: bool = False
    blurred_file: str | None = None
    _shades: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    @property
    def blur_hides_classes(self) -> bool:
        return bool(self._shades.size) and np.ptp(self._shades, axis=0).max() > DARK

    def add_shades(self, shades: np.ndarray) -> None:
        if shades.size:
            every = np.vstack([self._shades, shades])
            self._shades = np.stack([every.min(0), every.max(0)])


def take_census(mask_files: Sequence[str]) -> Census:
    census = Census()
    looks = in_threads(_look_at, mask_files)
    for file, (labels, border, shades) in zip(mask_files, looks, strict=True):
        for label in labels:
            census.first_file.setdefault(label, file)
        if len(labels) > MAX_LABELS + 2 or len(census.first_file) > MAX_PALETTE_ENTRIES:
            raise too_many_labels(file)
        census.on_border[border] += 1
        census.has_mixed_mask |= sum(label.number != 0 for label in labels) > 1
        if shades is not None:
            census.blurred_file = census.blurred_file or file
            census.add_shades(shades)
    return census


def too_many_labels(file: str) -> InputError:
    return InputError(
        f"With {file}, the masks hold more than the limit of {MAX_LABELS} labels. Give each "
        "class one label, not each object, and check that images and masks are not swapped."
    )


def _look_at(file: str) -> tuple[list[Label], Label, np.ndarray | None]:
    mask = read_mask(file)
    edges = [mask.values[..., [0, -1], :], mask.values[..., [0, -1]]]
    values, counts = np.unique(np.concatenate(edges, axis=None), return_counts=True)
    border = mask.labels[int(values[counts.argmax()])]
    return list(mask.labels.values()), border, mask.blurred_shades
