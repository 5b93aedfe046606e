"""The passes that the primitives are made of, on CUDA. `primitives.Passes` describes each."""

from typing import Any

import torch
from torch import Tensor

from fambench.backends.cuda import launches
from fambench.backends.cuda.launches import Paths, floats, summed
from fambench.backends.cuda.limits import DTYPES, fits_kernels, launches_are_hidden
from fambench.backends.cuda.operators import Gradients, Operator
from fambench.backends.fitting import dense, result_dtype


class PoolPixels(Operator):
    reads_result = True

    def allocate(self, x: Tensor) -> list[Tensor]:
        return [floats(x, x.shape[0], 2, x.shape[1])]

    def forward(self, outputs: Any, x: Tensor) -> None:
        launches.pool_pixels(x, *outputs)

    def backward(self, d_pooled: Tensor, _wanted: Any, outputs: Any, x: Tensor) -> Gradients:
        (pooled,), parts = outputs, launches.new_channel_parts(x)
        launches.gate_gradients(x, Paths(), parts, pooled=pooled)
        return [launches.feature_gradients(x, Paths(), pooled, d_pooled, summed(parts))]


class PoolChannels(Operator):
    reads_result = True

    def allocate(self, x: Tensor, _gate: Tensor) -> list[Tensor]:
        samples, _, height, width = x.shape
        return [floats(x, samples, 2, height, width), floats(x, samples, 1, height, width)]

    def forward(self, outputs: Any, x: Tensor, gate: Tensor) -> None:
        launches.pool_channels(x, gate, *outputs)

    def backward(
        self, d_maps: Tensor, _wanted: Any, outputs: Any, x: Tensor, gate: Tensor
    ) -> Gradients:
        maps, ties = outputs
        paths = Paths(channel_gate=gate, maps=maps, d_maps=d_maps, map_ties=ties)
        parts = launches.new_channel_parts(x)
        launches.gate_gradients(x, paths, parts)
        return launches.feature_gradients(x, paths), summed(parts)[:, 0]


class ApplyGates(Operator):
    def allocate(self, x: Tensor, *_gates: Tensor) -> list[Tensor]:
        return [torch.empty_like(x)]

    def forward(self, outputs: Any, x: Tensor, channel: Tensor, pixel: Any = None) -> None:
        launches.apply_gates(x, outputs[0], channel, pixel)

    def backward(
        self, d_out: Tensor, _wanted: Any, _outputs: Any, x: Tensor, channel: Any, pixel: Any = None
    ) -> Gradients:
        paths, channel_parts = Paths(d_out, channel, pixel), launches.new_channel_parts(x)
        pixel_parts = None if pixel is None else launches.new_pixel_parts(x)
        launches.gate_gradients(x, paths, channel_parts, pixel_parts)
        d_pixel = None if pixel_parts is None else summed(pixel_parts)
        return launches.feature_gradients(x, paths), summed(channel_parts)[:, 0], d_pixel


class Convolve(Operator):
    def allocate(self, maps: Tensor, *_weights: Tensor) -> list[Tensor]:
        return [floats(maps, maps.shape[0], 1, *maps.shape[2:])]

    def forward(self, outputs: Any, maps: Tensor, taps: Tensor, bias: Any = None) -> None:
        launches.convolve(maps, taps, bias, *outputs)

    def backward(
        self, d_out: Tensor, wanted: Any, _outputs: Any, maps: Tensor, taps: Tensor, *_bias: Tensor
    ) -> Gradients:
        d_maps = launches.map_gradients(d_out, taps) if wanted[0] else None
        return d_maps, *launches.tap_gradients(maps, d_out)


_pool_pixels, _pool_channels = PoolPixels("pool_pixels"), PoolChannels("pool_channels")
_apply_gates, _convolve = ApplyGates("apply_gates"), Convolve("convolve")


def takes(features: Tensor) -> bool:
    return fits_kernels(features) and launches_are_hidden(features)


def one_gate_pays(_features: Tensor) -> bool:
    """One product is one pass already, so the kernels gain only backward."""
    return torch.is_grad_enabled()


def pool_pixels(features: Tensor) -> Tensor:
    return _pool_pixels(dense(features)).to(features.dtype)


def pool_channels(features: Tensor, channel_gate: Tensor) -> Tensor:
    return _pool_channels(dense(features), channel_gate).to(features.dtype)


def apply_gates(features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None) -> Tensor:
    return _apply_gates(dense(features), channel_gate, pixel_gate)


def convolve(maps: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor | None:
    dtype = result_dtype(maps, taps, bias)
    if dtype not in DTYPES:
        return None
    return _convolve(maps.contiguous(), taps, bias).to(dtype)
