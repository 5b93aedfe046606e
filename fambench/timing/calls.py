"""A module and its inputs as one call that can be timed."""

from collections.abc import Sequence
from typing import get_args

import torch
from torch import Tensor, nn

from fambench.errors import unknown_name
from fambench.records.timing import Mode
from fambench.timing.clocks import Call


def module_call(module: nn.Module, inputs: Sequence[Tensor], mode: Mode = "inference") -> Call:
    """Sets the module's mode. Backward finds gradients for the weights and the first input."""
    if mode not in get_args(Mode):
        raise unknown_name("mode", mode, get_args(Mode))
    module.train(mode != "inference")
    if mode == "inference":
        return torch.inference_mode()(lambda: module(*inputs))
    first = inputs[0].detach().requires_grad_()
    leaves = [first, *(weight for weight in module.parameters() if weight.requires_grad)]
    with torch.no_grad():
        incoming = torch.ones_like(module(*inputs))

    @torch.enable_grad()
    def forward_and_backward() -> object:
        return torch.autograd.grad(module(first, *inputs[1:]), leaves, incoming, allow_unused=True)

    return forward_and_backward
