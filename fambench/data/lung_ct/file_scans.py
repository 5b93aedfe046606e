"""Reading files as slices of lung CT, while noting every choice that was made for the user."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from fambench.data.decoding import pictures
from fambench.data.decoding.census import take_census
from fambench.data.decoding.decoder import GUESSED_AXIS_NOTE, decode
from fambench.data.decoding.files import is_volume
from fambench.data.decoding.legend import Legend, looked_up, make_legend
from fambench.data.listing import Case, Description
from fambench.data.lung_ct import intensity
from fambench.data.lung_ct.labels import label_roles, with_lesions_inside
from fambench.data.lung_ct.scan_planes import Slice
from fambench.data.order import Order
from fambench.data.samples import Scan, slices_in
from fambench.errors import InputError
from fambench.records.data import Intensity, Reading, Sides

TASK_FIX = "or set --task (data.task) to segmentation"


class FileScans:
    def __init__(self, order: Order, legend: Legend) -> None:
        self._reading, self._legend = order.reading, legend
        cases, chosen = order.listing.cases, order.reading.lesion_labels
        roles = label_roles(legend, order.listing.description, chosen)
        self._lesions = legend.choosing(roles.lesions)
        self._inside_lungs = legend.choosing(roles.inside_lungs) if roles.inside_lungs else None
        self._lung_legend = _lung_legend(cases)
        self.has_lung_masks = bool(self._lung_legend or roles.inside_lungs)
        self.has_ignored = legend.has_ignored
        self._notes = {*roles.notes, *legend.notes(chosen)}
        if self._lung_legend:
            self._notes.update(self._lung_legend.notes(None))
        self._first_16_bit: dict[Intensity, str] = {}

    def scans(self, cases: list[Case], grid: Sides) -> list[Scan]:
        volumes = [Scan((c,), slices_in(c), grid) for c in cases if is_volume(c.image)]
        slices: dict[object, list[Case]] = defaultdict(list)
        for case in cases:
            if not is_volume(case.image):
                slices[(case.part, case.patient, case.scan) if case.scan else case].append(case)
        return volumes + [Scan(tuple(group), len(group), grid) for group in slices.values()]

    def open(self, scan: Scan) -> Callable[[int], Slice]:
        if is_volume(scan.cases[0].image):
            return self._open_case(scan.cases[0])
        return lambda index: self._open_case(scan.cases[index])(0)

    def notes(self) -> list[str]:
        return sorted(self._notes)

    def _open_case(self, case: Case) -> Callable[[int], Slice]:
        decoded = decode(case, self._reading)
        if decoded.is_axis_guessed:
            self._notes.add(GUESSED_AXIS_NOTE)
        image = _one_channel(decoded.image, case)
        scale = self._scale_of(image, case.image)
        classes, lungs = self._legend.classes(decoded.masks), None
        if self._lung_legend and decoded.lung:
            lungs = self._lung_legend.classes([decoded.lung]) > 0
        elif self._inside_lungs is not None:
            lungs = looked_up(self._inside_lungs, classes) > 0
        prior, spacing_mm = decoded.prior, decoded.spacing_mm

        def read(index: int) -> Slice:
            def at(values: np.ndarray) -> np.ndarray:
                return values[index] if image.ndim == 3 else values

            grey, label = intensity.to_grey(at(image), scale), looked_up(self._lesions, at(classes))
            # What the file itself has blanked cannot be brought back.
            lung = None if lungs is None else self._whole_lung(at(lungs), (label == 1) & (grey > 0))
            own_prior = None if prior is None else at(prior)
            return Slice(grey, label, lung, own_prior, spacing_mm)

        return read

    def _whole_lung(self, lung: np.ndarray, lesion: np.ndarray) -> np.ndarray:
        whole = with_lesions_inside(lung, lesion)
        if whole is not lung:
            self._notes.add("Lesions that the lung masks left out were added to the lungs.")
        return whole

    def _scale_of(self, image: np.ndarray, file: str) -> Intensity:
        scale = intensity.scale_of(image, file, self._reading.intensity)
        if scale != "8-bit":
            low, high = intensity.WINDOWS[scale]
            self._notes.add(f"Values read as '{scale}' were mapped from [{low}, {high}] to 0-255.")
        if image.ndim == 2 and image.dtype == np.uint16 and image.any():
            self._require_one_16_bit_scale(scale, file)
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


def _lung_legend(cases: list[Case]) -> Legend | None:
    files = [case.lung for case in cases if case.lung]
    if not files:
        return None
    if len(files) < len(cases):
        lacking = next(case.image for case in cases if not case.lung)
        raise InputError(
            f"{lacking} has no lung mask, though other images do. Give all images one, {TASK_FIX}."
        )
    # Every label is lung, 255 too.
    return make_legend(take_census(files), Reading(ignore_label=-1), Description())


def _one_channel(image: np.ndarray, case: Case) -> np.ndarray:
    if len(case.images) > 1:
        raise InputError(
            f"{case.images[1]} is a second channel. Keep the CT channel alone, {TASK_FIX}."
        )
    if not pictures.is_grey(image):
        raise InputError(
            f"{case.image} is in colour, or has several channels. Export the CT in grey, "
            f"without any overlay, {TASK_FIX}."
        )
    return pictures.one_channel(image)
