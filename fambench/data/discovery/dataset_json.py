"""The meaning of labels, from nnU-Net's or the Decathlon's dataset.json."""

import json
import re
from dataclasses import replace
from pathlib import Path

from fambench.data.source import Listing
from fambench.errors import InputError

_PLACE = r"(left|right|l|r|upper|middle|lower|healthy|normal)"
_LUNG = re.compile(rf"({_PLACE} ?)*(lungs?|lobe)( ?({_PLACE}|lobe))*")


def with_label_meanings(listing: Listing, path: Path) -> Listing:
    if not path.is_file():
        return listing
    lungs, lesions, ignored = set[int](), set[int](), set[int]()
    for name, labels in _labels_by_name(path):
        kind = lungs if _LUNG.fullmatch(name) else ignored if name == "ignore" else lesions
        kind.update(label for label in labels if label)
    if ignored:
        raise InputError(
            f"{path} has an ignore label, but fambench scores every pixel. "
            "Use fully labelled masks, and remove that label."
        )
    if not lungs:
        return listing
    if not lesions:
        raise InputError(f"{path} names lungs but no lesion. Use data with lesion labels.")
    lung_labels, lesion_labels = sorted(lungs - lesions), sorted(lesions)
    note = f"By dataset.json, labels {lung_labels} are lung and {lesion_labels} are lesion."
    return replace(
        listing, notes=[*listing.notes, note], lesion_labels=lesion_labels, lung_labels=lung_labels
    )


def _labels_by_name(path: Path) -> list[tuple[str, list[int]]]:
    """The Decathlon maps labels to names; nnU-Net maps names to a label or to a list of them."""
    try:
        labels = json.loads(path.read_bytes()).get("labels", {})
        pairs = [(v, k) if k.isdigit() else (k, v) for k, v in labels.items()]
        return [
            (
                re.sub(r"[\s_-]+", " ", name.lower()),
                [int(label) for label in (value if isinstance(value, list) else [value])],
            )
            for name, value in pairs
        ]
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Repair or remove it.") from error
