"""Sites that the user names: after the modules that match, or in their stead."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from fambench.errors import InputError
from fambench.networks.placing.spots import Argument, Spot, Survey
from fambench.networks.probing.graph import Call
from fambench.networks.sites import Site

EXAMPLES = 20


def spots_after(survey: Survey, pattern: str) -> list[Spot]:
    calls = [call for call in survey.graph.calls if survey.after(call)]
    matches = [call for call in calls if _matches(call.name, pattern)]
    # A placeholder such as nn.Identity counts only if nothing else is meant.
    working = [call for call in matches if not call.passes_on or isinstance(call.module, Site)]
    spots = [survey.after(call) for call in _outermost(working or matches)]
    if not spots:
        names = sorted(dict.fromkeys(call.name for call in calls), key=lambda n: n.count("."))
        raise InputError(
            f"The network has zero sites that match '{pattern}'. Give encoder, decoder, skips, "
            f"stage1, or a pattern for modules that return a map, such as: {_some(names)}."
        )
    return _one_for_each_module(filter(None, spots))


def spots_instead(survey: Survey, pattern: str) -> list[Spot]:
    """The pattern is for a module's class, or for its name."""
    calls = survey.graph.calls
    matches = [c for c in calls if _matches(c.name, pattern) or _matches(_class_of(c), pattern)]
    if not matches:
        classes = dict.fromkeys(_class_of(c) for c in calls if _input_of_its_shape(c) is not None)
        raise InputError(
            f"No module's class or name matches replace={pattern}. These classes keep their "
            f"input's shape: {_some(classes)}."
        )
    return _one_for_each_module(_instead_of(survey, call) for call in _outermost(matches))


def _instead_of(survey: Survey, call: Call) -> Spot:
    key = _input_of_its_shape(call)
    spot = None if key is None else survey.before(call, key)
    if not (spot and call.result):
        raise InputError(
            f"A block cannot replace '{call.name}' ({_class_of(call)}), which does not return a "
            "whole map in the shape of its input. Name the module that holds it instead."
        )
    for other_key, other in call.arguments.items():
        if other is not spot.node and other.channel_axis == spot.node.channel_axis == 1:
            spot = replace(spot, gating=Argument(other_key), gating_channels=other.channels)
    return replace(
        spot, name=call.name, relation="instead", node=call.result, tuple_length=call.tuple_length
    )


def _input_of_its_shape(call: Call) -> int | str | None:
    """Of a skip gate's two inputs, the skip is the older."""
    keys = [
        key for key, n in call.arguments.items() if call.result and n.shape == call.result.shape
    ]
    return min(keys, key=lambda key: call.arguments[key].index, default=None)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _class_of(call: Call) -> str:
    return type(call.module).__name__


def _outermost(calls: list[Call]) -> list[Call]:
    names = {call.name for call in calls}

    def is_inside_another(name: str) -> bool:
        return any(name[:end] in names for end, letter in enumerate(name) if letter == ".")

    return [call for call in calls if not is_inside_another(call.name)]


def _one_for_each_module(spots: Iterable[Spot]) -> list[Spot]:
    """A module that is called several times runs the same block each time."""
    chosen: dict[str, Spot] = {}
    for spot in spots:
        first, again = chosen.setdefault(spot.name, spot).layout, spot.layout
        if first.channels != again.channels:
            raise InputError(
                f"'{spot.name}' is called with both {first.channels} and {again.channels} "
                "channels, so one block cannot serve it. Narrow the pattern."
            )
        if first != again and (first.kind, again.kind).count("channels-first") < 2:
            raise InputError(
                f"'{spot.name}' is called with maps in different layouts, so one block cannot "
                "serve it. Narrow the pattern."
            )
    return list(chosen.values())


def _some(names: Iterable[str]) -> str:
    return ", ".join(list(names)[:EXAMPLES])
