"""The tuned forms, by primitive and device. A form returns None to leave a call to the plain one.

Bfloat16, float32 and float64 on a CPU go to the kernels. Other tensors take forms in torch that
avoid full-size temporaries in inference, and the plain forms in training.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import Gate, GateInTurn, MeanMaxPool, mean_max_maps
from fambench.backends.cpu.functions import ApplyGates, MapConvolution, Pool, working_dtype
from fambench.backends.cpu.pages import FRESH_BYTES

CONVOLUTION_DTYPES = (torch.float32, torch.float64)
FEATURE_DTYPES = (*CONVOLUTION_DTYPES, torch.bfloat16)
MIN_BYTES_FOR_ONE_GATE = 2 << 20

Form = Callable[..., Any]
FORMS: dict[type[nn.Module], dict[str, Form]] = {}


def form(primitive: type[nn.Module], *devices: str) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        FORMS.setdefault(primitive, {}).update(dict.fromkeys(devices, function))
        return function

    return register


def has_form(module: nn.Module) -> bool:
    return _is_map_convolution(module) if type(module) is nn.Conv2d else type(module) in FORMS


def _suits_kernels(features: Tensor) -> bool:
    return features.is_cpu and features.dtype in FEATURE_DTYPES and features.numel() > 0


def _fits(gate: Tensor, features: Tensor, shape: tuple[int, ...]) -> bool:
    """Gates that need broadcasting or promotion, or are simply wrong, are left to torch."""
    return gate.shape == shape and gate.dtype == features.dtype and gate.is_cpu


def _one_gate_pays(features: Tensor) -> bool:
    """One product is one pass already, so the kernel gains only backward, or by streaming."""
    if torch.is_grad_enabled():
        return features.nbytes >= MIN_BYTES_FOR_ONE_GATE
    return features.nbytes >= FRESH_BYTES


def _dense(features: Tensor) -> Tensor:
    if features.is_contiguous(memory_format=torch.channels_last):
        return features
    return features.contiguous()


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`to` costs a microsecond even when it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _widened(gate: Tensor | None) -> Tensor | None:
    return None if gate is None else _cast(gate, working_dtype(gate))


def _pooled(features: Tensor, channel_gate: Tensor | None = None) -> Tensor:
    return _cast(Pool.call(_dense(features), _widened(channel_gate)), features.dtype)


def _gated(features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None) -> Tensor:
    if _suits_kernels(features) and _fits(channel_gate, features, features.shape[:2]):
        samples, _, height, width = features.shape
        if pixel_gate is None or _fits(pixel_gate, features, (samples, 1, height, width)):
            return ApplyGates.call(_dense(features), _widened(channel_gate), _widened(pixel_gate))
    refined = features * channel_gate[:, :, None, None]
    return refined if pixel_gate is None else _times(refined, pixel_gate)


def _times(refined: Tensor, pixel_gate: Tensor) -> Tensor:
    """`refined` is ours, so inference may overwrite it."""
    same_size = pixel_gate.shape[2:] == refined.shape[2:] and len(pixel_gate) <= len(refined)
    if torch.is_grad_enabled() or refined.dtype != pixel_gate.dtype or not same_size:
        return refined * pixel_gate
    return refined.mul_(pixel_gate)


@form(MeanMaxPool, "cpu")
def mean_max_pool(_: MeanMaxPool, features: Tensor) -> tuple[Tensor, ...] | None:
    return _pooled(features).unbind(1) if _suits_kernels(features) else None


@form(MeanMaxGate, "cpu", "cuda")
def mean_max_gate(module: MeanMaxGate, features: Tensor) -> Tensor:
    """One pass of the MLP serves both descriptors."""
    fits = _suits_kernels(features)
    descriptors = _pooled(features) if fits else torch.stack(module.pool(features), 1)
    of_mean, of_maximum = module.mlp(descriptors).unbind(1)  # CUDA's autocast widens `sum`
    return (of_mean + of_maximum).sigmoid()


@form(Gate, "cpu", "cuda")
def gate(
    _: Gate, features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None = None
) -> Tensor | None:
    if pixel_gate is None and not _one_gate_pays(features):
        return None
    return _gated(features, channel_gate, pixel_gate)


@form(GateInTurn, "cpu", "cuda")
def gate_in_turn(_: GateInTurn, features: Tensor, channel_gate: Tensor, pixel_gate_of: Any) -> Any:
    if _suits_kernels(features) and _fits(channel_gate, features, features.shape[:2]):
        features = _dense(features)
        return _gated(features, channel_gate, pixel_gate_of(_pooled(features, channel_gate)))
    refined = features * channel_gate[:, :, None, None]
    return _times(refined, pixel_gate_of(mean_max_maps(refined)))


def _is_map_convolution(conv: nn.Conv2d) -> bool:
    return (
        conv.in_channels <= 2
        and (conv.out_channels, conv.kernel_size, conv.padding_mode) == (1, (7, 7), "zeros")
        and conv.padding in ((3, 3), "same")
        and conv.stride == conv.dilation == (1, 1)
    )


@form(nn.Conv2d, "cpu")
def map_convolution(conv: nn.Conv2d, maps: Tensor) -> Tensor | None:
    weight, fits = conv.weight, maps.shape[1] == conv.in_channels and maps.numel() > 0
    if not fits or weight.dtype not in CONVOLUTION_DTYPES:
        return None
    if torch.is_autocast_enabled("cpu") and weight.dtype == torch.float32:
        result = MapConvolution.call(maps.float(), weight, conv.bias)
        return result.to(torch.get_autocast_dtype("cpu"))
    return MapConvolution.call(maps, weight, conv.bias) if maps.dtype == weight.dtype else None
