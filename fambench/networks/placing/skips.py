"""Sites on a user's skip connections.

The encoder goes on using the same tensor, so a block must catch it where the decoder takes it in:
as an input of a decoder's module, or else as some channels of the joined map.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

from fambench.networks.placing.spots import Argument, Spot, Survey
from fambench.networks.probing.graph import Node
from fambench.networks.probing.layouts import layout_of

JOINS = ("cat", "concat", "concatenate", "add")


def skip_spots(survey: Survey) -> list[Spot]:
    found: dict[tuple[str, Argument | None], Spot] = {}
    for join, skip, below in _joins(survey):
        if spot := _as_input(survey, join, skip, below) or _as_channels(survey, join, skip, below):
            found.setdefault((spot.module, spot.features), spot)
    spots, times = [], Counter[str]()
    for spot in found.values():
        times[spot.module] += 1
        label = "skip" if times[spot.module] == 1 else f"skip {times[spot.module]}"
        spots.append(replace(spot, name=f"{spot.module} ({label})"))
    return spots


def _joins(survey: Survey) -> Iterator[tuple[Node, Node, Node]]:
    """Each sum or concatenation of an encoder's map and an upsampled one, with those two."""
    for join in survey.graph.nodes:
        from_below = [node for node in join.parents if node in survey.upsampled]
        if from_below and join.operator in JOINS and _is_map(join, survey):
            for skip in join.parents:
                if skip.depth and skip not in from_below and skip.shape[2:] == join.shape[2:]:
                    yield join, skip, max(from_below, key=lambda node: node.index)


def _is_map(node: Node, survey: Survey) -> bool:
    layout = layout_of(node, survey.graph)
    return layout is not None and layout.kind == "channels-first"


def _as_input(survey: Survey, join: Node, skip: Node, below: Node) -> Spot | None:
    for call in survey.graph.single_calls:
        if join.index not in call.span:
            continue
        maps = {key: node for key, node in call.arguments.items() if _is_map(node, survey)}
        skips = [key for key in maps if skip.depends_on(maps[key])]
        others = [key for key in maps if key not in skips and below.depends_on(maps[key])]
        if skips and others:
            spot = survey.before(call, max(skips, key=lambda key: maps[key].index))
            channels = maps[others[0]].channels
            return spot and replace(spot, gating=Argument(others[0]), gating_channels=channels)
    return None


def _as_channels(survey: Survey, join: Node, skip: Node, below: Node) -> Spot | None:
    edges = [0, *accumulate(node.shape[1] for node in join.parents)]
    if edges[-1] != join.shape[1]:
        return None
    ranges = dict(zip(join.parents, pairwise(edges), strict=True))
    for call in reversed(survey.graph.single_calls):
        keys = [key for key, node in call.arguments.items() if node is join]
        if keys and all(user.index in call.span for user in join.consumers):
            spot = survey.before(call, keys[0])
            return spot and replace(
                spot,
                layout=replace(spot.layout, channels=skip.shape[1]),
                features=Argument(keys[0], ranges[skip]),
                gating=Argument(keys[0], ranges[below]),
                gating_channels=below.shape[1],
            )
    return None
