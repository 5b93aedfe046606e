"""Which of a network's outputs is its prediction."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

from torch import Tensor

from fambench.errors import InputError, unknown_name
from fambench.networks.probing.graph import Graph, Node, Path

USUAL_KEYS = ("out", "logits")


@dataclass(frozen=True)
class Address:
    """Where a tensor lies in what a network returns."""

    path: Path
    # The axis and the index, where several heads are stacked into one tensor.
    in_stack: tuple[int, int] | None = None

    def __str__(self) -> str:
        return ".".join(map(str, [*self.path, *(self.in_stack or ())[1:]]))

    def pick(self, output: Any) -> Tensor:
        for key in self.path:
            output = output[key]
        return output.select(*self.in_stack) if self.in_stack else output


def heads_of(graph: Graph) -> dict[Address, Node]:
    heads: dict[Address, Node] = {}
    for path, node in graph.outputs.items():
        if node.step and node.operator == "stack" and len(node.shape) > len(graph.image.shape):
            axis = node.step.args[1] if len(node.step.args) > 1 else 0
            heads |= {Address(path, (axis, i)): head for i, head in enumerate(node.parents)}
        elif node.is_float and len(node.shape) > 1:
            heads[Address(path)] = node
    if not heads:
        raise InputError(
            "The network must return a tensor made from its input, or a list or dict that has one."
        )
    return heads


def named_head(heads: dict[Address, Node], key: object) -> Address:
    by_text = {str(address): address for address in heads}
    if str(key) not in by_text:
        raise unknown_name("output_key", str(key), by_text)
    return by_text[str(key)]


def likely_heads(
    heads: dict[Address, Node], is_dense: bool | None, outputs: int | None
) -> list[Address]:
    """One address if the choice is clear, and otherwise those that could be meant."""
    left = list(heads)

    def prefer(kept: list[Address]) -> list[Address]:
        return kept or left

    left = prefer([a for a in left if a.path[:1] and a.path[0] in USUAL_KEYS])
    if is_dense is None:  # a map that leads to another output is features, not a prediction
        left = prefer([a for a in left if not _feeds_a_layer(heads[a], list(heads.values()))])
    left = prefer([a for a in left if (prod(heads[a].shape[2:]) > 1) == (is_dense is not False)])
    left = prefer([a for a in left if fits(heads[a].shape[1], outputs)])
    finest = max(prod(heads[a].shape[2:]) for a in left)
    left = [a for a in left if prod(heads[a].shape[2:]) == finest]
    nodes = [heads[address] for address in left]
    for address, node in zip(left, nodes, strict=True):
        if all(node.depends_on(last_layer(other)) for other in nodes):
            return [address]  # it fuses the others, or they are its own activations
    if any(isinstance(key, str) for address in left for key in address.path):
        return left
    # Deep supervision lists its heads from the deepest, or else towards it.
    depths = [node.depth for node in nodes]
    if depths[0] == max(depths):
        return left[:1]
    if len(depths) > 2 and all(before < after for before, after in pairwise(depths)):
        return left[-1:]
    return left


def fits(channels: int, outputs: int | None) -> bool:
    """Two classes may have two logits, whose difference is the one that is asked for."""
    return outputs in (None, channels) or (channels, outputs) == (2, 1)


def last_layer(node: Node) -> Node:
    while node.parents and not node.is_layer:
        node = max(node.parents, key=lambda parent: parent.depth)
    return node


def _feeds_a_layer(node: Node, others: list[Node]) -> bool:
    return any(other.depth > node.depth and other.depends_on(node) for other in others)
