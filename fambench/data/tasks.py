"""Recognising the task, and choosing what prepares its samples."""

from fambench.data.decoding.census import take_census
from fambench.data.decoding.decoder import read_channels
from fambench.data.decoding.files import is_volume
from fambench.data.decoding.legend import IGNORE_SETTING, Legend, make_legend
from fambench.data.discovery.roles import looks_like_mask
from fambench.data.general.preparer import GeneralPreparer
from fambench.data.general.targets import Categories, Masks
from fambench.data.listing import Case, Listing, Part
from fambench.data.lung_ct.evidence import lung_ct_evidence
from fambench.data.lung_ct.file_scans import FileScans
from fambench.data.lung_ct.preparer import LungPreparer
from fambench.data.order import Order
from fambench.data.samples import Preparer
from fambench.errors import InputError

TASK_HINT = "--task (data.task) sets another."


def preparer_for(order: Order) -> tuple[Preparer, str]:
    """Also returns a sentence on why the task is what it is."""
    listing, reading = order.listing, order.reading
    _require_volumes_for_3d(listing.cases, reading.dims)
    stated = f"The task was set to {reading.task}."
    if listing.cases[0].category is not None:
        evidence = f"Each image has a class and no mask, so the task is classification. {TASK_HINT}"
        preparer = GeneralPreparer(order, Categories(order))
        return preparer, evidence if reading.task == "auto" else stated
    _require_not_swapped(order)
    census = take_census([file for case in listing.cases for file in case.masks])
    legend = make_legend(census, reading, listing.description)
    _require_trained_labels(legend, listing)
    is_lung_ct, evidence = reading.task == "lung-ct", stated
    if reading.task == "auto":
        is_lung_ct, reason = lung_ct_evidence(listing, reading, legend)
        task = "lung CT" if is_lung_ct else "segmentation"
        evidence = f"{reason}, so the task is {task}. {TASK_HINT}"
    if is_lung_ct:
        return LungPreparer(order, FileScans(order, legend)), evidence
    return GeneralPreparer(order, Masks(order, legend)), evidence


def _require_volumes_for_3d(cases: list[Case], dims: int) -> None:
    if dims == 3 and (flat := next((c.image for c in cases if not is_volume(c.image)), None)):
        raise InputError(
            f"{flat} is a picture, and --dims 3 (data.dims) needs volumes. Leave the option out, "
            "or save each scan as one NIfTI, NRRD or MHA file."
        )


def _require_not_swapped(order: Order) -> None:
    cases = order.listing.cases
    for case in cases[:: -(-len(cases) // 8)]:
        verdict = looks_like_mask(read_channels(case.image))
        if verdict is False:
            return
        if verdict and looks_like_mask(read_channels(case.masks[0])) is False:
            raise InputError(
                f"In {order.name}, {case.image} looks like a mask and {case.masks[0]} like an "
                "image. Are images and masks swapped?"
            )


def _require_trained_labels(legend: Legend, listing: Listing) -> None:
    """An outside set with other codes for its labels would be scored against the wrong classes."""
    if not listing.has_outside_test or listing.description.labels:
        return
    inside = {file for case in listing.cases if case.part != Part.TEST for file in case.masks}
    first_file = legend.census.first_file
    known = {legend.class_of[label] for label, file in first_file.items() if file in inside}
    for label, file in first_file.items():
        if legend.class_of[label] < len(legend.labels) and legend.class_of[label] not in known:
            raise InputError(
                f"{file} holds the label {label.number}, which no training mask has. Give both "
                f"sets the same labels, or leave that one unscored with {IGNORE_SETTING}."
            )
