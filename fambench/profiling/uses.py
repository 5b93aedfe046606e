"""The blocks of a network, each with the inputs that it gets there."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fambench.attention.prior_input import call_block


class Use(NamedTuple):
    """A module with its inputs."""

    module: nn.Module
    inputs: Sequence[Tensor]


class SideInputsByPosition(nn.Module):
    def __init__(self, block: nn.Module, names: Iterable[str]) -> None:
        super().__init__()
        self.block, self.names = block, list(names)

    def forward(self, features: Tensor, *side_inputs: Tensor) -> Tensor:
        given = dict(zip(self.names, side_inputs, strict=True))
        return call_block(self.block, features, given.get("prior"), given.get("gating"))


def uses_at(sites: Iterable[nn.Module], network: Use) -> list[Use]:
    """Calls the network once. The inputs are copied, since it may overwrite them."""
    uses = []

    def keep(block: nn.Module, args: Any, kwargs: dict[str, Tensor]) -> None:
        inputs = [each.clone() for each in (*args, *kwargs.values())]
        uses.append(Use(SideInputsByPosition(block, kwargs), inputs))

    blocks = [site.get_submodule("block") for site in sites]
    hooks = [block.register_forward_pre_hook(keep, with_kwargs=True) for block in blocks]
    try:
        with torch.no_grad():
            network.module(*network.inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return uses
