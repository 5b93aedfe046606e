"""Turning cases into slices, while noting every choice that was made for the user."""

from collections.abc import Callable

import numpy as np

from fambench.data.decoding import files, intensity, volumes
from fambench.data.decoding.masks import Labels, to_labels
from fambench.data.decoding.pictures import read_picture
from fambench.data.source import Case, Listing, Slice
from fambench.errors import InputError
from fambench.records.data import Intensity, Reading

LABELS_SETTING = "--lesion-labels (data.lesion_labels)"


class Decoder:
    def __init__(self, listing: Listing, reading: Reading) -> None:
        self._listing = listing
        self._intensity = reading.intensity
        self._lesion_labels = reading.lesion_labels or listing.lesion_labels
        self._notes = set(listing.notes)
        self._labels_found: set[int] = set()
        self._first_16_bit: dict[Intensity, str] = {}

    def notes(self) -> list[str]:
        """What the user should know about the slices that have been read."""
        notes, found = sorted(self._notes), sorted(self._labels_found)
        if self._lesion_labels is None and len(found) > 1:
            listed = found if len(found) <= 8 else f"{found[0]} to {found[-1]}"
            notes.append(
                f"The masks hold the labels {listed}, and all are read as lesion; "
                f"{LABELS_SETTING} chooses among them."
            )
        if found and (absent := sorted(set(self._lesion_labels or []) - set(found))):
            notes.append(f"No mask holds the lesion labels {absent}; they hold {found[:8]}.")
        return notes

    def open_pictures(self, cases: list[Case]) -> Callable[[int], Slice]:
        def read(index: int) -> Slice:
            case = cases[index]
            image, _ = read_picture(case.image, is_mask=False)
            masks = []
            for file in filter(None, (case.lesion, case.lung)):
                mask, lossy = read_picture(file, is_mask=True)
                files.require_same_shape(case.image, image.shape, file, mask.shape)
                masks.append(to_labels(mask, file, lossy))
            if not image.any():
                return self._slice(case, np.zeros(image.shape, np.uint8), *masks)
            scale = self._intensity_of(image, case.image)
            if image.dtype.kind == "u" and image.itemsize == 2:
                self._require_one_16_bit_scale(scale, case.image)
            return self._slice(case, intensity.to_grey(image, scale), *masks)

        return read

    def open_volumes(self, case: Case) -> Callable[[int], Slice]:
        image, *masks = (volumes.open_volume(str(file)) for file in case.files())
        for mask in masks:
            volumes.require_same_geometry(image, mask)
        if not image.has_geometry:
            self._notes.add(
                "Volumes without geometry were sliced along the axis that their shape suggests. "
                "Check on the contact sheet that the slices are axial."
            )
        voxels, stacks = image.read(), [(mask.file, mask.read()) for mask in masks]
        scale = self._intensity_of(voxels, case.image)

        def read(index: int) -> Slice:
            planes = [to_labels(stack[index], file, lossy=False) for file, stack in stacks]
            return self._slice(case, intensity.to_grey(voxels[index], scale), *planes)

        return read

    def _intensity_of(self, image: np.ndarray, file: str) -> Intensity:
        # Eight bits hold no Hounsfield units, and the paper's data set mixes the two.
        if image.dtype == np.uint8:
            return "8-bit"
        scale = intensity.detect(image, file) if self._intensity == "auto" else self._intensity
        if scale != "8-bit":
            low, high = intensity.WINDOWS[scale]
            self._notes.add(f"Values read as '{scale}' were mapped from [{low}, {high}] to 0-255.")
        return scale

    def _require_one_16_bit_scale(self, scale: Intensity, file: str) -> None:
        """A dark slice alone can pass for another scale than its neighbours'."""
        self._first_16_bit.setdefault(scale, file)
        if len(self._first_16_bit) > 1:
            (one, first), (other, second), *_ = sorted(self._first_16_bit.copy().items())
            raise InputError(
                f"{first} looks like '{one}' but {second} like '{other}'. "
                f"Say which scale they share with {intensity.SETTING}."
            )

    def _slice(
        self, case: Case, image: np.ndarray, labels: Labels, lungs: Labels | None = None
    ) -> Slice:
        self._labels_found.update(labels.found)
        if labels.was_blurred and self._lesion_labels:
            raise InputError(
                f"{case.lesion} is blurred, so its labels cannot be told apart. "
                f"Save it as a PNG without smoothing, or leave out {LABELS_SETTING}."
            )
        if labels.was_blurred or (lungs and lungs.was_blurred):
            self._notes.add("Masks blurred by JPEG or by resizing were cut at half their height.")
        lesion = (
            np.isin(labels.values, self._lesion_labels)
            if self._lesion_labels
            else labels.values > 0
        )
        if lungs:
            return Slice(image, lesion, lungs.values > 0)
        if self._listing.lung_labels:
            # Lesions that were not chosen are still inside the lungs.
            inside = [*self._listing.lung_labels, *(self._listing.lesion_labels or [])]
            return Slice(image, lesion, np.isin(labels.values, inside) | lesion)
        return Slice(image, lesion, None)
