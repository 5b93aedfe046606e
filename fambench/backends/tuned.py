"""The tuned forms of the primitives.

Float32 and float64 on a CPU go to the kernels. Other tensors take forms in torch that avoid
full-size temporaries in inference, and the plain forms in training.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fambench.attention.primitives import Gate, GateInTurn, MeanMaxPool, mean_max_maps
from fambench.backends.functions import GateBothWays, MapConvolution, Pool
from fambench.backends.jit import KERNEL_DTYPES

# Below this, calling a kernel costs more than the passes that it saves.
MIN_ELEMENTS = 32_768


def _suits_kernels(features: Tensor, *gates: Tensor) -> bool:
    return (
        features.is_cpu
        and features.dtype in KERNEL_DTYPES
        and features.numel() >= MIN_ELEMENTS
        and all(gate.dtype == features.dtype and len(gate) == len(features) for gate in gates)
    )


def _as_table(features: Tensor) -> tuple[Tensor, int]:
    """N x rows x columns without a copy where the layout allows, and the axis of the pixels."""
    if not features.is_contiguous() and features.is_contiguous(memory_format=torch.channels_last):
        return features.flatten(2).transpose(1, 2), 1
    return features.contiguous().flatten(2), 2


def _gated(table: Tensor, pixel_axis: int, channel: Tensor, pixel: Tensor, like: Tensor) -> Tensor:
    if pixel_axis == 2:
        return GateBothWays.call(table, channel, pixel.flatten(1)).view(like.shape)
    return GateBothWays.call(table, pixel.flatten(1), channel).transpose(1, 2).view(like.shape)


def _times(refined: Tensor, pixel_gate: Tensor) -> Tensor:
    """`refined` is ours, so inference may overwrite it."""
    if torch.is_grad_enabled() or refined.dtype != pixel_gate.dtype:
        return refined * pixel_gate
    return refined.mul_(pixel_gate)


class TunedMeanMaxPool(MeanMaxPool):
    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if not _suits_kernels(features):
            return super().forward(features)
        table, pixel_axis = _as_table(features)
        mean, maximum = Pool.call(table, None, pixel_axis).unbind(1)
        return mean, maximum


class TunedGate(Gate):
    def forward(
        self, features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None = None
    ) -> Tensor:
        if pixel_gate is None:
            return features * channel_gate[:, :, None, None]  # one pass already
        fits = pixel_gate.shape[1:] == (1, *features.shape[2:])
        fits = fits and channel_gate.shape == features.shape[:2]
        if fits and _suits_kernels(features, channel_gate, pixel_gate):
            return _gated(*_as_table(features), channel_gate, pixel_gate, features)
        return _times(super().forward(features, channel_gate), pixel_gate)


class TunedGateInTurn(GateInTurn):
    def forward(
        self, features: Tensor, channel_gate: Tensor, pixel_gate_of: Callable[[Tensor], Tensor]
    ) -> Tensor:
        if channel_gate.shape != features.shape[:2] or not _suits_kernels(features, channel_gate):
            refined = features * channel_gate[:, :, None, None]
            return _times(refined, pixel_gate_of(mean_max_maps(refined)))
        table, pixel_axis = _as_table(features)
        maps = Pool.call(table, channel_gate, 3 - pixel_axis).unflatten(2, features.shape[2:])
        pixel_gate = pixel_gate_of(maps).to(features.dtype).expand_as(maps[:, :1])
        return _gated(table, pixel_axis, channel_gate, pixel_gate, features)


class TunedMapConv2d(nn.Conv2d):
    @staticmethod
    def covers(conv: nn.Conv2d) -> bool:
        return (
            conv.in_channels <= 2
            and (conv.out_channels, conv.kernel_size, conv.padding_mode) == (1, (7, 7), "zeros")
            and conv.padding in ((3, 3), "same")
            and conv.stride == conv.dilation == (1, 1)
        )

    def forward(self, input: Tensor) -> Tensor:
        weight, autocast = self.weight, torch.is_autocast_enabled("cpu")
        fits = input.ndim == 4 and input.shape[1] == self.in_channels and input.numel() > 0
        if not (fits and input.is_cpu and weight.dtype in KERNEL_DTYPES):
            return super().forward(input)
        if autocast and weight.dtype == torch.float32:
            result = MapConvolution.call(input.float(), weight, self.bias)
            return result.to(torch.get_autocast_dtype("cpu"))
        if input.dtype != weight.dtype:
            return super().forward(input)
        return MapConvolution.call(input, weight, self.bias)


TUNED_FORMS: dict[type[nn.Module], type[nn.Module]] = {
    MeanMaxPool: TunedMeanMaxPool,
    Gate: TunedGate,
    GateInTurn: TunedGateInTurn,
    nn.Conv2d: TunedMapConv2d,
}


def tune(module: nn.Module) -> None:
    """Switch one module, not its children, to its tuned form if it has one."""
    form = TUNED_FORMS.get(type(module))
    if form and (not isinstance(module, nn.Conv2d) or TunedMapConv2d.covers(module)):
        module.__class__ = form
