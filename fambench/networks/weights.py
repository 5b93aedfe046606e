"""Starting weights for the built-in backbones. Blocks keep their own."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fambench.networks.resnet import Residual

# Not 0, since a block at the branch's end may take a root, whose gradient there is not finite.
QUIET = 0.01
CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


@torch.no_grad()
def kaiming_start(backbone: nn.Module) -> None:
    """The paper's start: Kaiming weights and zero biases."""
    for module in backbone.modules():
        if isinstance(module, CONVOLUTIONS) and not module.weight.is_meta:
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
            if module.bias is not None:
                module.bias.zero_()


@torch.no_grad()
def steady_start(backbone: nn.Module, head_bias: float | Sequence[float] | Tensor) -> None:
    """Start at the base rates, with residual branches quiet, so that few steps go to recovering.

    `head_bias` is one logit for all outputs, or one for each.
    """
    for name, module in backbone.named_modules():
        if isinstance(module, Residual):
            norms = [layer for layer in module.branch if isinstance(layer, nn.BatchNorm2d)]
            norms[-1].weight.fill_(QUIET)
        elif name.startswith("head") and isinstance(module, (*CONVOLUTIONS, nn.Linear)):
            module.weight.mul_(0.1)
            module.get_parameter("bias").copy_(torch.as_tensor(head_bias))
