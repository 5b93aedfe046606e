"""The flow of data through one forward pass."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from torch import nn

ENLARGING = ("upsample", "conv_transpose", "unpool", "pixel_shuffle")
Path = tuple[str | int, ...]
"""The keys and indices that lead to a tensor in what a network returns."""


@dataclass(frozen=True)
class Step:
    """An operator's call, with nodes in place of tensors, and which of its results is meant."""

    function: Any
    args: Any
    kwargs: Any
    position: int


@dataclass(eq=False, repr=False)
class Node:
    """One value of a tensor that depends on the network's input."""

    index: int
    operator: str
    shape: tuple[int, ...]
    parents: list["Node"]
    # The module that was running.
    module: str = ""
    # Only for an operator that uses no weights.
    step: Step | None = None
    is_float: bool = True
    # A convolution or a linear layer.
    is_layer: bool = False
    is_attention: bool = False
    passes_gradient: bool = True
    # Whether an in-place operation changes its memory later.
    is_overwritten: bool = False
    channel_axis: int | None = None
    # The last channel count, and the last size of a convolution's map, on the way here.
    channels: int = 0
    grid: tuple[int, ...] = ()
    consumers: list["Node"] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The node at which its tensor was made, before any in-place operation.
        self.origin = self
        # The most layers on any way from the input.
        self.depth: int = max((parent.depth for parent in self.parents), default=0) + self.is_layer
        # One bit for each node that it depends on, and for itself.
        self.lineage: int = 1 << self.index
        for parent in self.parents:
            self.lineage |= parent.lineage
            parent.consumers.append(self)

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def is_pooled(self) -> bool:
        """To a size that does not follow the image's."""
        return "adaptive" in self.operator or self.operator in ("mean", "amax")

    @property
    def is_enlarged(self) -> bool:
        """A pooled vector that is spread over the map again does not count."""
        if not any(word in self.operator for word in ENLARGING):
            return False
        return 1 < prod(self.main_parent.shape[2:]) < prod(self.shape[2:])

    @property
    def main_parent(self) -> "Node":
        """The features rather than their gate, and the shortcut rather than the branch."""
        return max(self.parents, key=lambda parent: (parent.elements, -parent.depth))

    def depends_on(self, other: "Node") -> bool:
        return bool(self.lineage >> other.index & 1)


@dataclass(eq=False, repr=False)
class Call:
    """One call of a module, which made the nodes whose indices are in `span`."""

    name: str
    module: nn.Module
    arguments: dict[int | str, Node]
    span: range
    result: Node | None
    # The length of the tuple whose first item is the result, if it returned one.
    tuple_length: int | None = None
    is_under_no_grad: bool = False

    @property
    def passes_on(self) -> bool:
        return self.result in self.arguments.values()


@dataclass(eq=False, repr=False)
class Graph:
    image: Node
    nodes: list[Node] = field(default_factory=list)
    # In the order in which they end, so a module follows its children.
    calls: list[Call] = field(default_factory=list)
    outputs: dict[Path, Node] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, ...]:
        return self.image.shape[2:]

    @cached_property
    def single_calls(self) -> list[Call]:
        """A hook on a module that is called twice would run twice."""
        times = Counter(call.name for call in self.calls)
        return [call for call in self.calls if times[call.name] == 1]

    def between(self, start: Node, end: Node) -> Iterator[Node]:
        """The nodes on the ways from `start` to `end`, without `start`."""
        for node in self.nodes[start.index + 1 : end.index + 1]:
            if node.depends_on(start) and end.depends_on(node):
                yield node

    def trained_by(self, outputs: Iterable[Node]) -> set[Node]:
        """The nodes that a loss on these outputs sends a gradient to."""
        reached = set(outputs)
        for node in reversed(self.nodes):
            if node in reached and node.passes_gradient:
                reached.update(node.parents)
        return reached
