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
    """The MLP's two weights, then each convolution's taps and bias; None unless all is as built.

    This runs at every call, so it reads the modules' dictionaries, and not their slow attributes.
    """
    if _all_modules_are_hooked() or "channel_gate" in block.__dict__:  # FAM's method, replaced
        return None
    weights, maps = [], 2 if type(block) is CBAM else 1
    waiting: list[Any] = [*block._modules.values()]
    for expected in AS_BUILT[type(block)]:
        if not waiting or type(waiting[0]) is not expected:
            return None
        part = waiting[0]
        state = part.__dict__
        waiting[:1] = state["_modules"].values()
        if (
            state["_forward_hooks"]
            or state["_forward_pre_hooks"]
            or state["_backward_hooks"]
            or state["_backward_pre_hooks"]
            or ("forward" in state and has_own_forward(part))
        ):
            return None
        if expected is nn.Linear:
            weights.append(state["_parameters"].get("weight"))
            if state["_parameters"].get("bias", True) is not None:
                return None
        elif expected is nn.Conv2d:
            weights += [state["_parameters"].get("weight"), state["_parameters"].get("bias")]
            if not is_map_convolution(part):
                return None
    return None if waiting or not _have_their_shapes(weights, features.shape[1], maps) else weights


def _have_their_shapes(weights: list[Any], channels: int, maps: int) -> bool:
    shapes = [weight.shape for weight in weights if weight is not None]
    if len(shapes) < len(weights):
        return False
    units, convolutions = shapes[0][0], len(weights) // 2 - 1
    return shapes == [(units, channels), (channels, units), *[(1, maps, 7, 7), (1,)] * convolutions]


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
