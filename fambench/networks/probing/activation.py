"""Whether an output is logits or probabilities.

A loss on logits is silently wrong for a network that ends in a sigmoid. So the operators after its
last weights are run again on large values of both signs, to see what range they allow.
"""

import re
from typing import Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from fambench.networks.probing.graph import Node
from fambench.networks.probing.recorder import tensors_in

Activation = Literal["logits", "sigmoid", "softmax"]
KEEPS_THE_RANGE = re.compile(r"upsample.*|add|mean|sum|cat|stack|clone|.*avg_pool.*")
SPREAD, OFFSET, TOLERANCE = 10, 30, 1e-3
# Bicubic resizing overshoots.
OVERSHOOT = 0.5


def activation_of(output: Node) -> Activation | None:
    """None if its range is neither that of logits nor that of probabilities."""
    tail = _tail(output)
    steps = [(node.operator, node.step.function) for node in tail if node.step]
    if all(function.is_view or KEEPS_THE_RANGE.fullmatch(name) for name, function in steps):
        return "logits"
    try:
        values = torch.cat([_replay(tail, offset) for offset in (-OFFSET, 0, OFFSET)]).float()
    except Exception:
        return None
    low, high = float(values.min()), float(values.max())
    if not high - low > TOLERANCE:
        return None  # such as a softmax over one channel
    if low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        is_softmax = values.shape[1] > 1 and (values.sum(1) - 1).abs().max() < TOLERANCE
        return "softmax" if is_softmax else "sigmoid"
    if max(-low, high) <= 1 + OVERSHOOT:
        return None  # such as tanh
    # Only the differences between several logits matter, but a single one needs both signs.
    return "logits" if values.shape[1] > 1 or low < 0 < high else None


def _tail(output: Node) -> list[Node]:
    """From the last nodes that used weights to the output, in the order in which they ran."""
    found, waiting = {output}, [output]
    while waiting:
        node = waiting.pop()
        new = set(node.parents) - found if node.step else set()
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.index)


@torch.no_grad()
def _replay(tail: list[Node], offset: float) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    values: dict[Node, Tensor] = {}

    def real(value: object) -> object:
        if isinstance(value, Node):
            return values[value].clone()
        return torch.device("cpu") if isinstance(value, torch.device) else value

    for node in tail:
        if step := node.step:
            result = step.function(*tree_map(real, step.args), **tree_map(real, step.kwargs))
            values[node] = [tensor for _, tensor in tensors_in(result)][step.position]
        else:
            noise = torch.randn(node.shape, generator=generator, device="cpu")
            values[node] = offset + SPREAD * noise
    return values[tail[-1]]
