"""A network with a block at each of its sites."""

from collections.abc import Callable

from torch import nn

from fambench.attention.prior_input import PriorResize
from fambench.attention.spec import BlockSpec
from fambench.errors import InputError
from fambench.networks.sites import SegmentationNetwork
from fambench.networks.spec import NetworkSpec


def build_network(
    network: str | Callable[..., nn.Module] | NetworkSpec,
    attention: str | Callable[..., nn.Module] | BlockSpec | None = "none",
    width: float = 1.0,
    *,
    prior_resize: PriorResize = "area",
) -> SegmentationNetwork:
    """Build `network` at `width` times its usual channels, with `attention` at every site.

    The backbone draws its weights before any block does, so under one seed all blocks share them.
    """
    if not width > 0:
        raise InputError(f"The width multiplier must be above 0, not {width}.")
    network, block = NetworkSpec.parse(network), BlockSpec.parse(attention or "none")
    width = network.actual_width(width)
    model = SegmentationNetwork(network.build(width), width, prior_resize)
    if not block.is_none:
        for site in model.sites().values():
            site.fill(block.build(site.channels, narrowed=width < 1), model.feed)
    return model
