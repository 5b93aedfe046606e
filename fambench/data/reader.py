"""A user's files as a source of scans."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from fambench.data import files, names, values
from fambench.data.layout import find_cases
from fambench.data.source import Case, Listing, Scan, Slice, Source
from fambench.errors import InputError
from fambench.records.data import Intensity, Reading


def file_source(path: Path, reading: Reading) -> Source:
    listing = find_cases(path)
    decoder = _Decoder(listing, reading)
    scans: list[Scan] = []
    pictures: dict[object, list[Case]] = defaultdict(list)
    # Sorted, so that the order of a manifest's rows decides nothing.
    cases = sorted(listing.cases, key=lambda case: case.image.lower())
    for case in cases:
        if len({names.is_volume(str(file)) for file in case.files()}) > 1:
            raise InputError(f"{case.image} and its masks mix NIfTI with pictures. Use one format.")
        if names.is_volume(case.image):
            length = files.open_volume(case.image).shape[0]
            scans.append(Scan(length, case.patient, partial(decoder.open_volumes, case)))
        else:
            pictures[(case.patient, case.scan) if case.scan else case.image].append(case)
    for group in pictures.values():
        scans.append(Scan(len(group), group[0].patient, partial(decoder.open_pictures, group)))
    return Source(
        name=path.resolve().stem if path.is_file() else path.resolve().name,
        content_key=_content_key(cases, listing),
        scans=scans,
        has_scan_ids=all(case.scan for case in cases),
        has_lung_masks=bool(cases[0].lung or listing.lung_labels),
        notes=decoder.notes,
    )


def _content_key(cases: list[Case], listing: Listing) -> str:
    digest = hashlib.sha256(repr((listing.lesion_labels, listing.lung_labels)).encode())
    for case in cases:
        digest.update(repr((case.scan, case.patient)).encode())
        for path in case.files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class _Decoder:
    def __init__(self, listing: Listing, reading: Reading) -> None:
        self.intensity = reading.intensity
        self.lesion_labels = reading.lesion_labels or listing.lesion_labels
        self.lung_labels = listing.lung_labels
        self.notes = set(listing.notes)

    def open_pictures(self, cases: list[Case]) -> Callable[[int], Slice]:
        def read(index: int) -> Slice:
            case = cases[index]
            image, _ = files.read_picture(case.image, is_mask=False)
            masks = []
            for file in filter(None, (case.lesion, case.lung)):
                mask, lossy = files.read_picture(file, is_mask=True)
                files.require_same_shape(case.image, image.shape, file, mask.shape)
                masks.append(values.to_labels(mask, file, lossy))
            return self._slice(image, self._intensity_of(image, case.image), *masks)

        return read

    def open_volumes(self, case: Case) -> Callable[[int], Slice]:
        image, *masks = (files.open_volume(str(file)) for file in case.files())
        for mask in masks:
            files.require_same_geometry(image, mask)
        if image.slice_axis_guessed:
            self.notes.add("Volumes without geometry were sliced along their shortest axis.")
        voxels, labels = image.read(), {mask.file: mask.read() for mask in masks}
        intensity = self._intensity_of(voxels, case.image)

        def read(index: int) -> Slice:
            planes = [values.to_labels(mask[index], file, False) for file, mask in labels.items()]
            return self._slice(voxels[index], intensity, *planes)

        return read

    def _intensity_of(self, image: np.ndarray, file: str) -> Intensity:
        found = values.detect_intensity(image, file) if self.intensity == "auto" else self.intensity
        if found != "8-bit":
            low, high = values.WINDOWS[found]
            self.notes.add(f"Values read as '{found}' were mapped from [{low}, {high}] to 0-255.")
        return found

    def _slice(
        self,
        image: np.ndarray,
        intensity: Intensity,
        labels: np.ndarray,
        lung_labels: np.ndarray | None = None,
    ) -> Slice:
        if self.lesion_labels is not None:
            lesion = np.isin(labels, self.lesion_labels)
        else:
            lesion = labels > 0
            if set(values.distinct_values(labels)) - {0, 1, 255}:
                self.notes.add(
                    "The masks hold several labels, and all but 0 are read as lesion; "
                    "data.lesion_labels chooses among them."
                )
        lung = None if lung_labels is None else lung_labels > 0
        if lung is None and self.lung_labels:
            lung = np.isin(labels, self.lung_labels) | lesion
        return Slice(values.to_grey(image, intensity), lesion, lung)
