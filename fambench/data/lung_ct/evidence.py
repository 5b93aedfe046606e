"""Whether images with masks are lung CT with lesions, by their names and by what they show."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from fambench.data.decoding import pictures
from fambench.data.decoding.decoder import decode
from fambench.data.decoding.files import is_volume
from fambench.data.decoding.legend import Legend
from fambench.data.listing import Case, Listing
from fambench.data.lung_ct import intensity, lungs
from fambench.data.lung_ct.names import meanings_of, other_modality
from fambench.data.resizing import resized, resized_labels
from fambench.errors import InputError
from fambench.records.data import Reading

PICTURES, VOLUMES, SLICES_OF_A_VOLUME = 32, 6, 5
MIN_SIDE = 24
# Of the slices that are looked at, as a scan's ends show little lung.
MIN_CHEST_SHARE = 0.5
# Of a slice's body: the lungs, and the two largest of them together.
MIN_LUNG_SHARE, MAX_LUNG_SHARE, MIN_SHARE_OF_TWO = 0.12, 0.8, 0.85
MIN_LESION_IN_LUNGS = 0.25


class _Chest(NamedTuple):
    lung: np.ndarray
    # The pixels of the lungs that hold air.
    aerated: np.ndarray


def lung_ct_evidence(listing: Listing, reading: Reading, legend: Legend) -> tuple[bool, str]:
    """The answer, and its reason as the start of a sentence."""
    description = listing.description
    meanings = meanings_of(description)
    of_lungs = len(meanings.lungs | meanings.lesions | meanings.unknown)
    if reading.dims == 3:
        return False, "Volumes with masks are read in 3-D"
    if modality := other_modality(description):
        return False, f"The images have a channel called {modality}"
    if len(listing.cases[0].images) > 1:
        return False, "The images have several channels"
    if listing.cases[0].lung:
        return True, "The data comes with lung masks"
    if description.labels and not reading.lesion_labels:
        names_no_lesion = not meanings.lesions and not (meanings.lungs and meanings.unknown)
        is_of_organs = len(meanings.anatomy) > (of_lungs if meanings.lungs else 0)
        if names_no_lesion or is_of_organs or (meanings.unknown and not meanings.lungs):
            return False, f"The labels in {description.source} are not those of lung lesions"
    if meanings.lungs:
        return True, f"The labels in {description.source} are lungs and lesions"
    return _by_pictures(listing.training_cases, reading, legend)


def _by_pictures(cases: list[Case], reading: Reading, legend: Legend) -> tuple[bool, str]:
    looked_at = list(_telling_slices(cases, reading, legend))
    slices = [each for each in looked_at if each]
    if 2 * len(slices) <= len(looked_at):
        return False, "The images are in colour, or have values that CT does not"
    labelled = [(image, lesion) for image, lesion in slices if lesion.any()] or slices
    chests = [(chest, lesion) for image, lesion in labelled if (chest := _chest_in(image))]
    shown = f"Lungs show in {len(chests)} of the {len(labelled)} slices that were looked at"
    if len(chests) < MIN_CHEST_SHARE * len(labelled):
        return False, shown
    area = sum(lesion.sum() for _, lesion in chests)
    in_lungs = sum((lesion & chest.lung).sum() for chest, lesion in chests)
    covered = sum((lesion & chest.aerated).sum() for chest, lesion in chests)
    # Masks that cover most of a chest are inverted, which reading them as lung CT reports.
    is_inverted = area > 0.6 * sum(lesion.size for _, lesion in chests)
    if in_lungs < MIN_LESION_IN_LUNGS * area and not is_inverted:
        return False, f"{shown}, but the labels lie outside them"
    if covered > 0.8 * sum(chest.aerated.sum() for chest, _ in chests) and not is_inverted:
        return False, f"{shown}, but the labels are the dark regions themselves"
    return True, f"{shown}, and the labels lie in them" if area else shown


def _telling_slices(
    cases: list[Case], reading: Reading, legend: Legend
) -> Iterator[tuple[np.ndarray, np.ndarray] | None]:
    """Grey images and their lesions at the working size; None for a case that cannot be CT."""
    count = VOLUMES if is_volume(cases[0].image) else PICTURES
    is_lesion = legend.choosing(reading.lesion_labels or legend.numbers) == 1
    for index in np.unique(np.linspace(0, len(cases) - 1, count).round().astype(int)).tolist():
        decoded = decode(cases[index], reading)
        if not pictures.is_grey(decoded.image):
            yield None
            continue
        image = pictures.one_channel(decoded.image)
        try:
            scale = intensity.scale_of(image, "", reading.intensity)
        except InputError:
            yield None
            continue
        images = image.reshape(-1, *image.shape[-2:]) if image.ndim == 2 else image
        lesions = is_lesion[legend.classes(decoded.masks)].reshape(images.shape)
        places = np.flatnonzero(lesions.any((1, 2)))
        places = places if len(places) else np.arange(len(images))
        sides = lungs.working_sides(images.shape[1:])
        for part in np.array_split(places, min(len(places), SLICES_OF_A_VOLUME)):
            place = part[len(part) // 2]
            grey = intensity.to_grey(images[place], scale)
            if min(grey.shape) < MIN_SIDE:
                grey = np.zeros_like(grey)
            yield resized(grey, sides), resized_labels(lesions[place].view(np.uint8), sides) > 0


def _chest_in(image: np.ndarray) -> _Chest | None:
    """One or two large regions of air inside an even, bright body."""
    lung = lungs.segment_lungs(image)
    if not lung.any():
        return None
    _, _, stats, _ = cv2.connectedComponentsWithStats(lung.view(np.uint8))
    areas = np.sort(stats[1:, cv2.CC_STAT_AREA])[::-1]
    if areas[:2].sum() < MIN_SHARE_OF_TWO * areas.sum():
        return None
    if lungs.is_blanked_outside_lungs(image):
        is_pair = len(areas) > 1 and areas[1] > areas[0] / 4 and areas.sum() > 0.06 * image.size
        return _Chest(lung, lung & (image <= np.median(image[lung]))) if is_pair else None
    _, solid = cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)
    body = lungs.body_outline(solid)
    wall = image[body & ~lung]
    if not wall.size or not MIN_LUNG_SHARE < lung.sum() / body.sum() < MAX_LUNG_SHARE:
        return None
    air, tissue = np.median(image[solid == 0]), np.median(wall)
    aerated = lung & (image < (air + tissue) / 2)
    contrast = tissue - air
    is_even = np.mean(np.abs(wall - tissue) < 0.25 * contrast) > 0.7
    holds_air = aerated.sum() > 0.25 * lung.sum()
    has_outside = not body.all() and np.mean(solid[~body]) < 0.5
    return _Chest(lung, aerated) if is_even and holds_air and has_outside else None
