"""Making sure that a form may stand in for the modules inside a block.

It may not if one of them was replaced, or has a hook: the form would pass over both. The block then
runs its own `forward`, and its primitives still take their forms.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from fambench.attention.cbam import CBAM
from fambench.attention.fam import FAM, ReleasedFAM
from fambench.attention.gates import ChannelMLP, MeanMaxGate
from fambench.attention.primitives import Gate, GateInTurn, MeanMaxPool
from fambench.attention.se import SE
from fambench.backends.forwards import has_own_forward

_MLP = [ChannelMLP, nn.Linear, nn.ReLU, nn.Linear]
_CHANNEL = [MeanMaxGate, MeanMaxPool, *_MLP]
_FAM = [*_CHANNEL, nn.Sequential, nn.Conv2d, nn.ReLU, nn.Conv2d, nn.Sigmoid, Gate]

# The classes of everything inside each block, depth first.
AS_BUILT: dict[type[nn.Module], list[Any]] = {
    MeanMaxGate: _CHANNEL[1:],
    SE: [*_MLP, Gate],
    CBAM: [*_CHANNEL, nn.Sequential, nn.Conv2d, nn.Sigmoid, GateInTurn],
    FAM: _FAM,
    ReleasedFAM: _FAM,
}


def weights_of(block: nn.Module, features: Tensor) -> list[Tensor] | None:
    """The MLP's two weights, then each convolution's taps and bias; None unless all is as built."""
    parts: list[Any] = []
    if _all_modules_are_hooked() or not _gather_untouched(block, parts):
        return None
    if "channel_gate" in block.__dict__:  # FAM's method was replaced on this one block
        return None
    if [type(part) for part in parts] != AS_BUILT[type(block)]:
        return None
    weights, maps = [], 2 if type(block) is CBAM else 1
    for part in parts:
        if type(part) is nn.Linear:
            if part.bias is not None:
                return None
            weights.append(part.weight)
        elif type(part) is nn.Conv2d:
            if part.bias is None or part.in_channels != maps or not is_map_convolution(part):
                return None
            weights += [part.weight, part.bias]
    (units, inputs), channels = weights[0].shape, features.shape[1]
    return weights if inputs == channels and weights[1].shape == (channels, units) else None


def _gather_untouched(module: Any, parts: list[Any]) -> bool:
    for part in module._modules.values():
        if part is None or _is_hooked(part) or has_own_forward(part):
            return False
        parts.append(part)
        if not _gather_untouched(part, parts):
            return False
    return True


def _is_hooked(part: nn.Module) -> bool:
    return bool(
        part._forward_hooks
        or part._forward_pre_hooks
        or part._backward_hooks
        or part._backward_pre_hooks
    )


def _all_modules_are_hooked() -> bool:
    return bool(
        torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def is_map_convolution(conv: nn.Conv2d) -> bool:
    """A size-preserving 7x7 convolution from one or two maps to one."""
    return (
        conv.in_channels <= 2
        and (conv.out_channels, conv.kernel_size, conv.padding_mode) == (1, (7, 7), "zeros")
        and conv.padding in ((3, 3), "same")
        and conv.stride == conv.dilation == (1, 1)
    )
