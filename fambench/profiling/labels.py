"""Giving the steps of a timed call the places and the work that a slower call found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fambench.profiling.trace import Step, TracedCall
from fambench.records.profile import Place

# While it is surveyed, `reshape` makes its view in another way.
SURVEYED_AS = {"ReshapeAliasBackward0": "ViewBackward0"}


class Label(NamedTuple):
    place: Place = Place()
    operations: int | None = None
    bytes_moved: int | None = None


def total(values: Iterable[int | None]) -> int | None:
    """A sum that lacks a term is not known."""
    terms = list(values)
    return None if None in terms else sum(filter(None, terms))


class Labels:
    """The nth step of a name has the same label in every call that has as many of that name."""

    def __init__(self, surveyed: TracedCall | None = None, notes: Sequence[Label] = ()) -> None:
        self._by_name = {
            name: [_label(step, [notes[number] for number in step.notes]) for step in steps]
            for name, steps in _by_name(surveyed.steps if surveyed else []).items()
        }

    def of(self, call: TracedCall) -> dict[Step, Label]:
        labels: dict[Step, Label] = {}
        for name, steps in _by_name(call.steps).items():
            known = self._by_name.get(name, [])
            is_alike = len(known) == len(steps)
            labels.update(zip(steps, known if is_alike else [Label()] * len(steps), strict=True))
        before = Place()
        for step in call.steps:
            place = labels[step].place
            if step.phase == "backward":
                place = labels.get(step.cause, Label()).place if step.cause else Place()
            elif step.launched and place == Place():
                place = before  # a bare launch is most likely on the line that made its output
            labels[step], before = labels[step]._replace(place=place), place
        return labels


def _by_name(steps: list[Step]) -> dict[str, list[Step]]:
    named = defaultdict(list)
    for step in steps:
        named[SURVEYED_AS.get(step.name, step.name)].append(step)
    return named


def _label(step: Step, notes: list[Label]) -> Label:
    place = notes[0].place if notes else Place()
    if not step.is_operator:
        return Label(place)
    return Label(place, total(n.operations for n in notes), total(n.bytes_moved for n in notes))
