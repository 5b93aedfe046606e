"""A place that a block could go, found in a network's graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from fambench.networks.probing.graph import Call, Graph, Node
from fambench.networks.probing.layouts import Layout, layout_of
from fambench.networks.sites import Site


@dataclass(frozen=True)
class Argument:
    """One of a module's inputs, by position or name, or some of that input's channels."""

    key: int | str
    channels: tuple[int, int] | None = None


@dataclass(frozen=True, eq=False)
class Spot:
    """A `declared` spot is a built-in network's own `Site`."""

    name: str
    module: str
    relation: Literal["declared", "after", "before", "instead"]
    node: Node
    layout: Layout
    # How many nodes have been made when its block runs.
    moment: int
    # Where the features are among the module's inputs, unless they are its result.
    features: Argument | None = None
    gating: Argument | None = None
    gating_channels: int | None = None
    tuple_length: int | None = None


@dataclass(frozen=True)
class Survey:
    """A network's graph, with the outputs that its loss will be taken on."""

    graph: Graph
    outputs: list[Node]
    # The children that make up its decoder, if it says so.
    decoder_parts: tuple[str, ...] | None = None
    # Modules that the output depends on in eval mode, but not in training.
    idle_in_training: frozenset[str] = frozenset()
    # Whether it is a built-in network, whose `Site` modules are waiting for blocks.
    declares_sites: bool = False

    @cached_property
    def trained(self) -> set[Node]:
        return self.graph.trained_by(self.outputs)

    @cached_property
    def upsampled(self) -> set[Node]:
        """What follows an enlarged map, in a network that returns maps."""
        found: set[Node] = set()
        if any(len(output.shape) == len(self.graph.image.shape) for output in self.outputs):
            for node in self.graph.nodes[1:]:
                if node.is_enlarged or found.intersection(node.parents):
                    found.add(node)
        return found

    @cached_property
    def _idle_modules(self) -> frozenset[str]:
        return self.idle_in_training.union(c.name for c in self.graph.calls if c.is_under_no_grad)

    def part_of(self, place: Spot | Node) -> str:
        if self.decoder_parts is None:
            is_decoder = (place.node if isinstance(place, Spot) else place) in self.upsampled
        else:
            is_decoder = place.module.partition(".")[0] in self.decoder_parts
        return "decoder" if is_decoder else "encoder"

    def after(self, call: Call) -> Spot | None:
        layout = layout_of(call.result, self.graph)
        if not (layout and call.result):
            return None
        spot = Spot(call.name, call.name, "after", call.result, layout, call.span.stop)
        if self.declares_sites and isinstance(call.module, Site):
            return replace(spot, relation="declared", gating_channels=call.module.gating_channels)
        return replace(spot, tuple_length=call.tuple_length)

    def before(self, call: Call, key: int | str) -> Spot | None:
        node = call.arguments[key]
        if not (layout := layout_of(node, self.graph)):
            return None
        name = f"{call.name} (input)"
        return Spot(name, call.name, "before", node, layout, call.span.start, Argument(key))

    def is_trained(self, spot: Spot) -> bool:
        if spot.layout.extra_tokens and not self.reads_patches(spot.node, spot.layout):
            return False
        return spot.node in self.trained and spot.module not in self._idle_modules

    def reads_patches(self, tokens: Node, layout: Layout) -> bool:
        """After a transformer's last attention, its head may read the class token alone."""
        waiting, seen = [tokens], {tokens}
        while waiting:
            node = waiting.pop()
            if node in self.outputs:
                return True
            for user in self.trained.intersection(node.consumers) - seen:
                if (
                    len(user.shape) == 3
                    and user.shape[1] == tokens.shape[1]
                    and not user.is_attention
                ):
                    seen.add(user)
                    waiting.append(user)
                elif not _takes_only_leading_tokens(user, node, layout.extra_tokens):
                    return True
        return False


def _takes_only_leading_tokens(user: Node, tokens: Node, count: int) -> bool:
    is_small = user.elements <= count * tokens.elements // tokens.shape[1]
    return is_small and user.operator in ("select", "slice", "narrow")
