"""Which class each label of a set of masks stands for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from fambench.data.decoding.census import MAX_LABELS, Census, too_many_labels
from fambench.data.decoding.masks import MAX_COUNTED_LABEL, Label, Mask, colour_label
from fambench.data.listing import Description
from fambench.data.prepared import IGNORED
from fambench.errors import InputError
from fambench.records.data import Reading

LABELS_SETTING = "--lesion-labels (data.lesion_labels)"
IGNORE_SETTING = "--ignore-label (data.ignore_label)"
BLACK, ONE = Label(0), Label(1)
WHITES = {Label(255), Label(65535)}


@dataclass(frozen=True)
class Legend:
    census: Census
    class_of: dict[Label, int]
    # Each class's label, as the user's settings name it. Class 0 is the background.
    labels: list[Label]

    @property
    def numbers(self) -> list[int]:
        """The foreground's labels."""
        return [label.number for label in self.labels[1:]]

    @property
    def has_ignored(self) -> bool:
        return IGNORED in self.class_of.values()

    def classes(self, masks: list[Mask]) -> np.ndarray:
        """A case's masks as one map of classes."""
        maps = []
        for mask in masks:
            values = list(mask.labels)
            classes = np.array([self.class_of[label] for label in mask.labels.values()], np.uint8)
            if mask.values.dtype == np.uint8:
                table = np.zeros(256, np.uint8)
                table[values] = classes
                maps.append(looked_up(table, mask.values))
            else:
                maps.append(classes[np.searchsorted(values, mask.values)])
        return maps[0] if len(maps) == 1 else np.maximum.reduce(maps)

    def choosing(self, numbers: Iterable[int]) -> np.ndarray:
        """A table from classes to 1 for these labels and 0 for the others."""
        table = np.zeros(256, np.uint8)
        table[1 : len(self.labels)] = np.isin(self.numbers, list(numbers))
        table[IGNORED] = IGNORED
        return table

    def notes(self, chosen: list[int] | None) -> list[str]:
        notes = []
        if self.census.blurred_file:
            notes.append("Masks blurred by JPEG or by resizing were cut at half their height.")
        if self.labels[0] != BLACK:
            notes.append(
                "No mask holds 0 or black, so the label along their borders is background."
            )
        if self.numbers and (absent := sorted(set(chosen or []) - set(self.numbers))):
            notes.append(f"No mask holds the lesion labels {absent}; they hold {self.numbers[:8]}.")
        return notes


def looked_up(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`table[values]` for bytes, without widening them to indices first."""
    return cv2.LUT(values.reshape(-1, values.shape[-1]), table).reshape(values.shape)


def make_legend(census: Census, reading: Reading, description: Description) -> Legend:
    meaning = _meanings(census)
    ignore = description.ignore_label if reading.ignore_label is None else reading.ignore_label
    declared = {number for numbers in description.labels.values() for number in numbers}
    found = set(meaning.values())
    # Masks of one class are saved as 0/1 and as 0/255, at times within one data set.
    is_binary = found - WHITES <= {BLACK, ONE} and not census.has_mixed_mask
    if is_binary and ONE in found and not reading.lesion_labels:
        whites = {white for white in WHITES if white.number not in {ignore, *declared}}
        meaning = {raw: ONE if label in whites else label for raw, label in meaning.items()}
    first_file = {meaning[raw]: file for raw, file in reversed(census.first_file.items())}
    ignored = {label for label in first_file if label.number == ignore}
    background = _background(census, meaning, declared, ignored)
    foreground = set(first_file) - ignored - {background}
    if declared:
        named = {Label(number) for number in declared - {0, ignore}}
        if len(named) == len(foreground) == 1:
            # One class may be white in the masks, or any colour.
            meaning = {raw: min(named) if m in foreground else m for raw, m in meaning.items()}
        else:
            _require_named(foreground - named, first_file, description)
        foreground = named
    elif ignore is None and not reading.lesion_labels:
        _require_no_void(foreground, first_file)
    labels = [background, *sorted(foreground, key=lambda label: (label.number, label.colour or ()))]
    _require_usable(labels, ignored, first_file)
    if census.blurred_file and reading.lesion_labels:
        raise InputError(
            f"{census.blurred_file} is blurred, so its labels cannot be told apart. "
            f"Save it as a PNG without smoothing, or leave out {LABELS_SETTING}."
        )
    class_of = {label: index for index, label in enumerate(labels)}
    class_of |= dict.fromkeys(ignored, IGNORED)
    return Legend(census, {raw: class_of[label] for raw, label in meaning.items()}, labels)


def _meanings(census: Census) -> dict[Label, Label]:
    """A palette's indices are the labels, unless an optimiser has dealt them out."""
    indexed = [label for label in census.first_file if label.is_index]
    indices, colours = {label.number for label in indexed}, {label.colour for label in indexed}
    black_has_moved = (0, 0, 0) in colours and Label(0, (0, 0, 0), True) not in indexed
    has_plain_colours = any(label.colour and not label.is_index for label in census.first_file)
    by_colour = len(indexed) > len(indices) or black_has_moved or has_plain_colours

    def meaning(label: Label) -> Label:
        if label.is_index and label.colour:
            return colour_label(label.colour) if by_colour else Label(label.number)
        return label

    return {label: meaning(label) for label in census.first_file}


def _background(
    census: Census, meaning: dict[Label, Label], declared: set[int], ignored: set[Label]
) -> Label:
    """0 or black. Masks without either, as from a colour map, have it along their borders."""
    if BLACK in meaning.values() or 0 in declared:
        return BLACK
    on_border: Counter[Label] = Counter()
    for raw, masks in census.on_border.items():
        on_border[meaning[raw]] += masks
    commonest, masks = on_border.most_common(1)[0]
    return commonest if masks > on_border.total() / 2 and commonest not in ignored else BLACK


def _require_named(
    strays: set[Label], first_file: dict[Label, str], description: Description
) -> None:
    if stray := min(strays, key=lambda label: label.number, default=None):
        raise InputError(
            f"{first_file[stray]} holds the label {stray.number}, which {description.source} "
            f"does not name. Name it there, or give it to {IGNORE_SETTING}."
        )


def _require_no_void(foreground: set[Label], first_file: dict[Label, str]) -> None:
    """Beside labels that count up from 1, 255 usually marks pixels that are not to be scored."""
    counted = foreground - WHITES
    white = min(foreground & WHITES, default=None)
    if white and any(
        not label.colour and 0 < label.number < MAX_COUNTED_LABEL for label in counted
    ):
        raise InputError(
            f"{first_file[white]} holds the label {white.number}, and other labels are small "
            f"numbers. If it marks pixels that are not to be scored, set {IGNORE_SETTING} to "
            f"{white.number}. If it is a class, set that to -1."
        )


def _require_usable(labels: list[Label], ignored: set[Label], first_file: dict[Label, str]) -> None:
    if len(labels) - 1 > MAX_LABELS:
        raise too_many_labels(first_file.get(labels[-1], "dataset.json"))
    if negative := [label for label in labels if label.number < 0]:
        raise InputError(
            f"{first_file.get(negative[0], 'dataset.json')} has negative labels. If "
            f"{negative[0].number} marks pixels that are not to be scored, give it to "
            f"{IGNORE_SETTING}; otherwise check that the file is a mask."
        )
    if len(ignored) > 1:
        raise InputError(
            f"Several of the masks' colours have the grey level that {IGNORE_SETTING} names. "
            "Save the masks with a palette, and name the index."
        )
