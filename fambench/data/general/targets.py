"""What is to be predicted: a map of classes, or one class for the image."""

import re
from typing import Any

import numpy as np

from fambench.data.decoding.decoder import Decoded
from fambench.data.decoding.legend import Legend, looked_up
from fambench.data.decoding.masks import Label
from fambench.data.listing import Case, Part
from fambench.data.order import Order
from fambench.errors import InputError


class Masks:
    def __init__(self, order: Order, legend: Legend) -> None:
        self.legend, self._order = legend, order
        chosen = order.reading.lesion_labels
        self._table = legend.choosing(chosen) if chosen else None
        if legend.census.blur_hides_classes:
            raise InputError(
                f"The masks of {order.name}, such as {legend.census.blurred_file}, hold several "
                "classes and are blurred by JPEG or by resizing, so the classes cannot be told "
                "apart. Save them as PNG without smoothing."
            )

    def label(self, decoded: Decoded) -> np.ndarray:
        classes = self.legend.classes(decoded.masks)
        return classes if self._table is None else looked_up(self._table, classes)

    def facts(self) -> dict[str, Any]:
        names, regions = self._names_and_regions()
        notes = self.legend.notes(self._order.reading.lesion_labels)
        if any(case.lung for case in self._order.listing.cases):
            notes.append("The lung masks were not used, as the task is not lung CT.")
        return {
            "task": "segmentation",
            "classes": len(names),
            "class_names": names,
            "regions": regions,
            "has_ignored": self.legend.has_ignored,
            "notes": notes,
        }

    def _names_and_regions(self) -> tuple[list[str], dict[str, list[int]] | None]:
        labels = self.legend.labels[1:]
        if self._table is not None or not labels:
            return ["background", "foreground"], None
        class_of = {label.number: index for index, label in enumerate(labels, 1)}
        groups = {
            name: classes
            for name, numbers in self._order.listing.description.labels.items()
            if (classes := [class_of[number] for number in numbers if number in class_of])
        }
        named = {classes[0]: name for name, classes in groups.items() if len(classes) == 1}
        unnamed = ["foreground"] if len(labels) == 1 else map(_plain_name, labels)
        names = [named.get(index, name) for index, name in enumerate(unnamed, 1)]
        has_regions = any(len(classes) > 1 for classes in groups.values())
        return ["background", *names], groups if has_regions else None


def _plain_name(label: Label) -> str:
    return f"colour #{bytes(label.colour).hex()}" if label.colour else f"label {label.number}"


class Categories:
    legend = None

    def __init__(self, order: Order) -> None:
        cases = order.listing.cases
        # The first spelling of each, as Cat and cat are one class.
        spelling = {(case.category or "").casefold(): case.category or "" for case in cases[::-1]}
        self._names = sorted(spelling.values(), key=_natural_order)
        self._index = {name.casefold(): index for index, name in enumerate(self._names)}
        trained = set(map(self.category, order.listing.training_cases))
        if len(trained) < 2:
            raise InputError(
                f"The training images of {order.name} are all of one class, and classification "
                "needs two. Add another class's images."
            )
        for case in cases:
            if case.part != Part.TRAIN and self.category(case) not in trained:
                raise InputError(
                    f"{case.image} is of the class '{case.category}', which no training image "
                    "has. Name the classes alike in all sets, or remove that class."
                )

    def category(self, case: Case) -> int:
        return self._index[(case.category or "").casefold()]

    def facts(self) -> dict[str, Any]:
        names = self._names
        return {"task": "classification", "classes": len(names), "class_names": names, "notes": []}


def _natural_order(name: str) -> str:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
