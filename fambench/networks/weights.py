"""Starting weights for the built-in backbones. Blocks keep their own."""

import torch
from torch import nn

from fambench.networks.resnet import Residual


@torch.no_grad()
def kaiming_start(backbone: nn.Module) -> None:
    """The paper's start: Kaiming weights and zero biases."""
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d) and not module.weight.is_meta:
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
            if module.bias is not None:
                module.bias.zero_()


@torch.no_grad()
def steady_start(backbone: nn.Module, lesion_log_odds: float) -> None:
    """Start at the base rate, with residual branches silent, so that few steps go to recovering."""
    for name, module in backbone.named_modules():
        if isinstance(module, Residual):
            module.branch[-1].get_parameter("weight").zero_()
        elif name.startswith("head") and isinstance(module, nn.Conv2d):
            module.weight.mul_(0.1)
            module.get_parameter("bias").fill_(lesion_log_odds)
