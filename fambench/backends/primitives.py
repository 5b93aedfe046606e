"""The primitives' forms, written once over the four passes that each device provides."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import Gate, GateInTurn, MeanMaxPool
from fambench.backends.fitting import dense
from fambench.backends.parts import is_map_convolution, weights_of
from fambench.backends.table import form


class Passes(Protocol):
    """A device's differentiable kernels. Gates must fit, and `takes` must hold for the features."""

    def takes(self, features: Tensor, /) -> bool: ...

    def one_gate_pays(self, features: Tensor, /) -> bool: ...

    def pool_pixels(self, features: Tensor, /) -> Tensor:
        """Each channel's mean and maximum, as N x 2 x C."""

    def pool_channels(self, features: Tensor, channel_gate: Tensor, /) -> Tensor:
        """Each pixel's mean and maximum over the gated channels, as N x 2 x H x W."""

    def apply_gates(self, features: Tensor, channel: Tensor, pixel: Tensor | None, /) -> Tensor: ...

    def convolve(self, maps: Tensor, taps: Tensor, bias: Tensor | None, /) -> Tensor | None:
        """The 7x7 convolution to one map, or None for types that the kernel lacks."""


PASSES: dict[str, Passes] = {}


def _fits(gate: Tensor, features: Tensor, shape: tuple[int, ...]) -> bool:
    """Gates that need broadcasting, widen the result or are simply wrong are left to torch."""
    return (
        type(gate) in (Tensor, nn.Parameter)
        and gate.shape == shape
        and gate.device == features.device
        and gate.is_floating_point()
        and torch.promote_types(gate.dtype, features.dtype) == features.dtype
    )


def _gated(
    passes: Passes, features: Tensor, channel: Tensor, pixel: Tensor | None
) -> Tensor | None:
    samples, channels, height, width = features.shape
    if pixel is not None and not _fits(pixel, features, (samples, 1, height, width)):
        return None
    if not _fits(channel, features, (samples, channels)):
        return None
    return passes.apply_gates(features, channel, pixel)


def mean_max_pool(passes: Passes, _: MeanMaxPool, features: Tensor) -> tuple[Tensor, ...] | None:
    return passes.pool_pixels(features).unbind(1) if passes.takes(features) else None


def mean_max_gate(passes: Passes, module: MeanMaxGate, features: Tensor) -> Tensor | None:
    """One pass of the MLP serves both descriptors."""
    if not passes.takes(features) or weights_of(module, features) is None:
        return None
    of_mean, of_maximum = module.mlp(passes.pool_pixels(features)).unbind(1)
    return (of_mean + of_maximum).sigmoid()  # CUDA's autocast would widen `sum`


def gate(
    passes: Passes,
    _: Gate,
    features: Tensor,
    channel_gate: Tensor,
    pixel_gate: Tensor | None = None,
) -> Tensor | None:
    if (pixel_gate is None and not passes.one_gate_pays(features)) or not passes.takes(features):
        return None
    return _gated(passes, features, channel_gate, pixel_gate)


def gate_in_turn(
    passes: Passes,
    _: GateInTurn,
    features: Tensor,
    channel_gate: Tensor,
    pixel_gate_of: Callable[[Tensor], Tensor],
) -> Tensor | None:
    if not passes.takes(features) or not _fits(channel_gate, features, features.shape[:2]):
        return None
    features = dense(features)
    pixel_gate = pixel_gate_of(passes.pool_channels(features, channel_gate))
    gated = _gated(passes, features, channel_gate, pixel_gate)
    # Giving way now would call `pixel_gate_of` a second time.
    return features * channel_gate[:, :, None, None] * pixel_gate if gated is None else gated


def map_convolution(passes: Passes, conv: nn.Conv2d, maps: Tensor) -> Tensor | None:
    if is_map_convolution(conv) and maps.shape[1] == conv.in_channels and passes.takes(maps):
        return passes.convolve(maps, conv.weight, conv.bias)
    return None


PRIMITIVES: dict[type[nn.Module], Callable[..., object]] = {
    MeanMaxPool: mean_max_pool,
    MeanMaxGate: mean_max_gate,
    Gate: gate,
    GateInTurn: gate_in_turn,
    nn.Conv2d: map_convolution,
}


def add_device(device: str, passes: Passes) -> None:
    PASSES[device] = passes
    for primitive, function in PRIMITIVES.items():
        form(primitive, device)(partial(function, passes))
