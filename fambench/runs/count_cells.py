"""The work of the counting cells."""

import torch

from fambench.attention.spec import BlockSpec
from fambench.counting.count import count_ops
from fambench.counting.peers import count_with_peers
from fambench.execution.job import Context
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.counts import Counted
from fambench.runs.subjects import (
    PriorByPosition,
    block_inputs,
    counted_network,
    require_fit,
    shapes_first,
)


def count_block(_context: Context, spec: BlockSpec, shape: Shape, peers: bool) -> Counted:
    def attempt(device: str) -> Counted:
        if device == "cpu":
            require_fit(spec, [shape], False, torch.device(device))
        torch.manual_seed(0)
        block = spec.build(shape[1])
        inputs = block_inputs(block, shape, device)
        counts = count_ops(block, inputs[0], **dict(zip(["prior"], inputs[1:], strict=False)))
        theirs = count_with_peers(PriorByPosition(block), inputs, counts) if peers else {}
        return Counted(shape=shape, counts=counts, peers=theirs)

    return shapes_first(attempt)


def count_network(
    _context: Context,
    network: NetworkSpec,
    block: BlockSpec,
    shape: Shape,
    width: float,
    peers: bool,
) -> Counted:
    counted = counted_network(network, block, shape, width)
    return Counted(
        shape=shape,
        width=counted.model.width,
        counts=counted.counts,
        peers=count_with_peers(counted.model, counted.inputs, counted.counts) if peers else {},
        sites=counted.sites,
    )
