"""Following the channel axis from operator to operator.

Sizes alone cannot tell it: a map of 64 channels is often 64 pixels wide.
"""

import re

from torch import Tensor

from fambench.networks.probing.graph import Node

CHANNELS_FIRST = re.compile(r".*(conv|batch_norm|instance_norm|upsample|pixel_|pool[23]d).*")
REARRANGING = re.compile(r".*(view|reshape|flatten|matmul|mm|einsum|attention).*")


def follow_channels(node: Node, viewed: Tensor | None, tensor: Tensor) -> None:
    """`viewed` is the tensor that `tensor` is a view of, if its operator makes views."""
    parent = node.main_parent
    node.grid, node.channels = parent.grid, parent.channels
    if len(node.shape) < 2:
        return
    if CHANNELS_FIRST.fullmatch(node.operator) and node.shape[0] == parent.shape[0]:
        if len(node.shape) > 3:
            node.grid = node.shape[2:]
        node.channel_axis = 1
    elif node.is_layer or (node.operator == "layer_norm" and parent.channel_axis is None):
        node.channel_axis = len(node.shape) - 1
    else:
        node.channel_axis = _inherited(node, parent, viewed, tensor)
    if node.channel_axis is not None:
        node.channels = node.shape[node.channel_axis]


def _inherited(node: Node, parent: Node, viewed: Tensor | None, tensor: Tensor) -> int | None:
    axis, last = parent.channel_axis, len(node.shape) - 1
    if axis is not None:
        if viewed is not None and viewed.ndim > axis:
            before = viewed.shape[axis], viewed.stride(axis)
            for each, after in enumerate(zip(tensor.shape, tensor.stride(), strict=True)):
                if each and after == before and parent.channels > 1:
                    return each
        if len(node.shape) == len(parent.shape) and not REARRANGING.fullmatch(node.operator):
            return axis
        same_end = 1 if axis == 1 else last
        if node.shape[same_end] == parent.channels:
            return same_end
    ends = {end for end in (1, last) if node.shape[end] == parent.channels}
    return ends.pop() if len(ends) == 1 else None
