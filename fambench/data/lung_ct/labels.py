"""Which labels are lesion and which are lung, and lung masks that leave their lesions out."""

from typing import NamedTuple

import cv2
import numpy as np

from fambench.data.decoding.legend import LABELS_SETTING, Legend
from fambench.data.listing import Description
from fambench.data.lung_ct.lungs import filled
from fambench.data.lung_ct.names import meanings_of
from fambench.errors import InputError


class LabelRoles(NamedTuple):
    lesions: list[int]
    # Lesions that were not chosen are still inside the lungs. Empty if no label is lung.
    inside_lungs: list[int]
    notes: list[str]


def label_roles(legend: Legend, description: Description, chosen: list[int] | None) -> LabelRoles:
    if not description.labels:
        found, notes = legend.numbers, []
        if not chosen and len(found) > 1:
            listed = found if len(found) <= 8 else f"{found[0]} to {found[-1]}"
            notes.append(
                f"The masks hold the labels {listed}, and all are read as lesion; "
                f"{LABELS_SETTING} chooses among them."
            )
        return LabelRoles(chosen or found, [], notes)
    meanings = meanings_of(description)
    if not chosen and (meanings.unknown or not meanings.lesions):
        doubt = f"whether the labels {sorted(meanings.unknown)} are lesions"
        raise InputError(
            f"From the names in {description.source}, fambench cannot tell "
            f"{doubt if meanings.unknown else 'which labels are lesions'}. List the lesions with "
            f"{LABELS_SETTING}, or set --task (data.task) to segmentation to score every label."
        )
    lesions = chosen or sorted(meanings.lesions)
    lungs = sorted(meanings.lungs - set(lesions))
    inside = sorted({*lungs, *lesions, *meanings.lesions, *meanings.unknown}) if lungs else []
    note = f"By {description.source}, labels {lungs} are lung and {lesions} are lesion."
    return LabelRoles(lesions, inside, [note] if lungs or meanings.anatomy else [])


def with_lesions_inside(lung: np.ndarray, lesion: np.ndarray) -> np.ndarray:
    """A lesion cut out of its lung would show in the blanked image as a hole of its own shape.

    A lesion that only overhangs its lung is left alone, as filling that in would show it too.
    """
    missing = lesion & ~lung
    if not missing.any() or _is_inverted(lung):
        return lung
    count, regions = cv2.connectedComponents(np.ascontiguousarray(lesion).view(np.uint8))
    regions = np.asarray(regions, np.int32)
    near = cv2.dilate(np.ascontiguousarray(lung).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    area, outside, touching = (
        np.bincount(regions[where], minlength=count) for where in (lesion, missing, lesion & near)
    )
    is_cut_out = (2 * outside > area) & (touching > 0)
    restored = missing & (is_cut_out[regions] | filled(lung).view(bool))
    return lung | restored if restored.any() else lung


def _is_inverted(lung: np.ndarray) -> bool:
    return bool(np.concatenate([lung[[0, -1]], lung[:, [0, -1]]], axis=None).mean() > 0.9)
