"""Turning any pictures or volumes into samples."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fambench.data.decoding.decoder import GUESSED_AXIS_NOTE, decode
from fambench.data.decoding.pictures import one_channel
from fambench.data.general.examples import example_of
from fambench.data.general.grids import plan_grids
from fambench.data.general.normalisation import plan_normalisation
from fambench.data.general.survey import take_survey
from fambench.data.general.targets import Categories, Masks
from fambench.data.order import Order
from fambench.data.prepared import Truth
from fambench.data.resizing import Box, fitted_box, padded, resized, resized_labels, sides_of
from fambench.data.samples import Sample, Scan, fingerprint
from fambench.errors import InputError

FLOAT16_MAX = float(np.finfo(np.float16).max)


class GeneralPreparer:
    def __init__(self, order: Order, targets: Masks | Categories) -> None:
        self._order, self._targets = order, targets
        is_classification = isinstance(targets, Categories)
        survey = take_survey(order, targets.legend)
        self._normalise = plan_normalisation(order, survey, is_classification)
        resampled, grids, self._spacing_mm = plan_grids(order, survey, is_classification)
        cases, is_sliced = order.listing.cases, order.reading.dims == 2
        self._is_axis_guessed = survey.is_axis_guessed
        self.channels, self.is_8_bit = survey.channels, survey.is_8_bit
        self.scans = [
            Scan((case,), shape[0] if is_sliced and len(shape) == 3 else 1, grid, sides)
            for case, shape, grid, sides in zip(cases, survey.shapes, grids, resampled, strict=True)
        ]
        has_plane = {"image": True, "label": not is_classification, "prior": bool(order.prior)}
        self.planes = tuple(name for name, is_there in has_plane.items() if is_there)

    def samples(self, scan: Scan) -> Iterator[Sample]:
        (case,), targets = scan.cases, self._targets
        decoded = decode(case, self._order.reading)
        label = targets.label(decoded) if isinstance(targets, Masks) else None
        category = targets.category(case) if isinstance(targets, Categories) else 0
        stored, mean, std = self._normalise(self._with_all_channels(decoded.image))
        if not self.is_8_bit and max(stored.max(), -stored.min()) > FLOAT16_MAX:
            raise InputError(
                f"{case.image} has values beyond {FLOAT16_MAX:g} once it is normalised. Scale it, "
                "or give its channel another name than noNorm in dataset.json."
            )
        box = fitted_box(scan.resampled, scan.grid)
        is_volume = stored.ndim == 4
        is_sliced = is_volume and self._order.reading.dims == 2
        # A picture or a whole volume is taken with `...`, and a slice by its number.
        places: list[Any] = list(range(len(stored))) if is_sliced else [...]
        for place in places:
            own_label = None if label is None else label[place]
            own_prior = None if decoded.prior is None else decoded.prior[place]
            planes = self._planes(stored[place], own_label, own_prior, box, scan)
            yield Sample(
                planes,
                mean,
                std,
                _fingerprints(decoded.image[place], own_label),
                partial(example_of, planes, category),
                None if own_label is None else Truth(own_label, box, decoded.spacing_mm),
                category,
            )

    def facts(self) -> dict[str, Any]:
        facts = self._targets.facts()
        if self._is_axis_guessed:
            facts["notes"].append(GUESSED_AXIS_NOTE)
        return facts | {"normalisation": self._normalise.sentence, "spacing_mm": self._spacing_mm}

    def _with_all_channels(self, image: np.ndarray) -> np.ndarray:
        if image.shape[-1] > self.channels:
            return one_channel(image)[..., None]
        return np.broadcast_to(image, (*image.shape[:-1], self.channels))

    def _planes(
        self,
        image: np.ndarray,
        label: np.ndarray | None,
        prior: np.ndarray | None,
        box: Box,
        scan: Scan,
    ) -> dict[str, np.ndarray]:
        image = padded(resized(image, sides_of(box)), box, scan.grid)
        planes = {"image": image if self.is_8_bit else image.astype(np.float16)}
        if label is not None:
            planes["label"] = padded(resized_labels(label, sides_of(box)), box, scan.grid)
        if self._order.prior:
            planes["prior"] = self._order.prior.plane(planes["image"], prior, box)
        return planes


def _fingerprints(image: np.ndarray, label: np.ndarray | None) -> list[int]:
    """A volume has one for each slice, so that volumes that share slices are found."""
    if image.ndim == 3:
        return fingerprint(image, is_labelled=label is None or bool(label.any()))
    return [
        number
        for index, picture in enumerate(image)
        for number in fingerprint(picture, label is not None and bool(label[index].any()))
    ]
