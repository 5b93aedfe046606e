"""Turning scans of lung CT into samples with lungs and a prior."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np

from fambench.data.listing import Case
from fambench.data.lung_ct.scan_planes import FullSlice, Slice, full_slices
from fambench.data.lung_ct.tally import Tally
from fambench.data.order import Order
from fambench.data.prepared import Truth
from fambench.data.resizing import fitted_box, padded, resized, resized_labels, sides_of
from fambench.data.samples import Arrays, Sample, Scan, fingerprint
from fambench.errors import InputError
from fambench.records.data import Sides

DEFAULT_SIZE = (64, 64)
MEAN, STD = np.zeros(1), np.full(1, 255)


class ScanSource(Protocol):
    """The user's files, or the phantom."""

    has_lung_masks: bool
    has_ignored: bool

    def scans(self, cases: list[Case], grid: Sides) -> list[Scan]:
        """Slices that share a threshold."""

    def open(self, scan: Scan) -> Callable[[int], Slice]:
        """The function that reads one of its slices."""

    def notes(self) -> list[str]:
        """What the user should know about the slices that have been read."""


class LungPreparer:
    channels, is_8_bit = 1, True
    planes: tuple[str, ...] = ("image", "label", "lung", "prior")

    def __init__(self, order: Order, source: ScanSource) -> None:
        if order.reading.dims == 3:
            raise InputError(
                "Lung CT and its shape prior are 2-D. Leave out --dims 3, or set --task "
                "(data.task) to segmentation."
            )
        self._order, self._source, self._tally = order, source, Tally()
        self.scans = source.scans(
            order.listing.cases, order.size or order.lung_size or DEFAULT_SIZE
        )

    def samples(self, scan: Scan) -> Iterator[Sample]:
        read, threshold = self._source.open(scan), self._order.reading.prior_threshold
        for full in full_slices(read, scan.length, scan.grid, threshold):
            self._tally.add(full)
            label = full.read.label
            box = fitted_box(label.shape, scan.grid)
            fitted = {
                "image": full.fitted.image,
                "label": resized_labels(label, sides_of(box)),
                "lung": full.fitted.lung.view(np.uint8),
                "prior": full.fitted_prior.astype(np.float16),
            }
            planes = {name: padded(plane, box, scan.grid) for name, plane in fitted.items()}
            if own_prior := self._order.prior:
                planes["prior"] = own_prior.plane(planes["image"][..., None], full.read.prior, box)
            pictures = fingerprint(full.read.image, is_labelled=bool(label.any()))
            example = partial(_example, full, planes["prior"][box] if own_prior else None)
            yield Sample(
                planes, MEAN, STD, pictures, example, Truth(label, box, full.read.spacing_mm)
            )

    def facts(self) -> dict[str, Any]:
        source, tally = self._source, self._tally
        tally.require_plausible(self._order.name, source.has_lung_masks)
        return tally.facts(has_own_prior=bool(self._order.prior)) | {
            "task": "lung-ct",
            "normalisation": "Images are 8-bit grey in a lung window, divided by 255.",
            "has_ignored": source.has_ignored,
            "lung_masks": "supplied" if source.has_lung_masks else "automatic",
            "notes": [*source.notes(), *tally.notes()],
        }


def _example(full: FullSlice, own_prior: np.ndarray | None) -> Arrays:
    image, lung = full.own
    example = {
        "image": image,
        "lesion": full.read.label == 1,
        "lung": lung,
        **vars(full.own_stages),
    }
    if own_prior is not None:
        example["prior"] = resized(own_prior.astype(np.float32), image.shape)
    return example
