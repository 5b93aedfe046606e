"""Turning what a user's network returns into the logits that a task asks for."""

from dataclasses import dataclass
from math import prod
from typing import Any, get_args

from torch import Tensor

from fambench.attention.dimensions import resize_like
from fambench.errors import unknown_name
from fambench.networks.demand import Demand
from fambench.networks.probing.activation import Activation, activation_of
from fambench.networks.probing.graph import Graph, Node
from fambench.networks.probing.inputs import loses_pixels
from fambench.networks.probing.outputs import (
    Address,
    fits,
    heads_of,
    last_layer,
    likely_heads,
    named_head,
)
from fambench.records.base import shape_text

PROBABILITY_MARGIN = 1e-6


@dataclass(frozen=True)
class Readout:
    address: Address
    activation: Activation = "logits"
    is_dense: bool = False
    # Whether two outputs for two classes become one logit.
    merges_two: bool = False
    # Why the result is not what the task needs, in which case it is returned as it is.
    problem: str | None = None

    def __call__(self, output: Any, image: Tensor) -> Tensor:
        logits = self.address.pick(output)
        if self.problem:
            return logits
        if self.activation == "softmax" and not self.merges_two:
            logits = logits.float().clamp_min(PROBABILITY_MARGIN).log()
        elif self.activation != "logits":
            logits = (
                (logits[:, 1:] if self.merges_two else logits).float().logit(PROBABILITY_MARGIN)
            )
        elif self.merges_two:
            logits = logits[:, 1:] - logits[:, :1]
        if not self.is_dense:
            return logits.flatten(1) if prod(map(int, logits.shape[2:])) == 1 else logits
        return logits if logits.shape[2:] == image.shape[2:] else resize_like(logits, image)


def readout_of(
    graph: Graph, demand: Demand, options: dict[str, Any], like: Node | None = None
) -> tuple[Readout, list[Node]]:
    """With the heads that it may read. In training, `like` is the head that eval mode reads."""
    heads = heads_of(graph)
    is_named = "output_key" in options and len(heads) > 1
    if is_named and (not like or str(options["output_key"]) in map(str, heads)):
        address = named_head(heads, options["output_key"])
        heads = {address: heads[address]}
    elif like:
        layer = last_layer(like).module
        same = {a: node for a, node in heads.items() if last_layer(node).module == layer}
        heads = same or heads
    likely = likely_heads(heads, demand.is_dense, demand.outputs)
    address, nodes = likely[0], [heads[each] for each in likely]
    if len(likely) > 1:
        problem = (
            f"The network returns several outputs that could be its prediction: "
            f"{', '.join(map(str, likely))}. Name one, as in output_key={address}."
        )
        return Readout(address, problem=problem), nodes
    return _reading(address, nodes[0], graph, demand, options.get("output")), nodes


def _reading(address: Address, head: Node, graph: Graph, demand: Demand, declared: Any) -> Readout:
    if declared not in (None, *get_args(Activation)):
        raise unknown_name("value of output:", str(declared), get_args(Activation))
    channels, sides = head.shape[1], head.shape[2:]
    is_dense = len(sides) == len(graph.size) and prod(sides) > 1 and head.channel_axis in (1, None)
    returned = shape_text(head.shape[1:])
    if problem := demand.kind_mismatch("The network", is_dense):
        return Readout(address, problem=problem)
    if demand.is_dense is None:  # a smaller map with many channels is features
        is_dense = is_dense and (channels <= 2 or sides == graph.size)
    elif not fits(channels, demand.outputs) or (not is_dense and prod(sides) > 1):
        problem = (
            f"The network returns {returned} for each image, and the task needs {demand.outputs} "
            "outputs. Set its number of classes to that, with the option that its factory has."
        )
        return Readout(address, problem=problem)
    if is_dense and loses_pixels(graph):
        problem = (
            f"The network returns {returned} for an image of {shape_text(graph.size)}, which "
            "would not line up with the masks. Pad its convolutions."
        )
        return Readout(address, problem=problem)
    if not (activation := declared or activation_of(head)):
        problem = (
            "The network's output has the range of neither logits nor probabilities. Remove its "
            "last activation, or say what it is with output=logits, sigmoid or softmax."
        )
        return Readout(address, problem=problem)
    merges_two = channels == 2 and (demand.outputs == 1 or (demand.outputs is None and is_dense))
    return Readout(address, activation, is_dense, merges_two)
