"""SE, CBAM and FAM as a few launches each, forward and backward.

`squeeze` and `excite` are the two weights of the channel gate's MLP.
"""

from typing import Any

import torch
from torch import Tensor

from fambench.backends.cuda import launches
from fambench.backends.cuda.launches import Convolution, Paths, floats, summed
from fambench.backends.cuda.operators import Gradients, Operator


def _channel_outputs(x: Tensor, squeeze: Tensor) -> list[Tensor]:
    """The result, the pooled values, the MLP's hidden units and the channel gate."""
    samples, channels, units = x.shape[0], x.shape[1], squeeze.shape[0]
    shapes = (samples, 2, channels), (samples, 2, units), (samples, channels)
    return [torch.empty_like(x), *(floats(x, *shape) for shape in shapes)]


def _maps(x: Tensor, *counts: int) -> list[Tensor]:
    return [floats(x, x.shape[0], count, *x.shape[2:]) for count in counts]


def _mlp_gradients(
    totals: Tensor, sigmoid: Tensor, pooled: Tensor, hidden: Tensor, squeeze: Tensor, excite: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """From the channel gate's gradient to those of the pooled values and of both weights."""
    d_logits = torch.ops.aten.sigmoid_backward(totals[:, 0], sigmoid)
    d_both = (d_logits @ excite.float())[:, None].expand_as(hidden)
    d_hidden = torch.ops.aten.threshold_backward(d_both, hidden, 0)
    d_squeeze = d_hidden.flatten(0, 1).T @ pooled.flatten(0, 1)
    return d_hidden @ squeeze.float(), d_squeeze, d_logits.T @ hidden.sum(1)


class FusedSE(Operator):
    def allocate(self, x: Tensor, squeeze: Tensor, _excite: Tensor) -> list[Tensor]:
        return _channel_outputs(x, squeeze)

    def forward(self, outputs: Any, x: Tensor, squeeze: Tensor, excite: Tensor) -> None:
        out, pooled, hidden, gate = outputs
        launches.pool_pixels(x, pooled, squeeze, hidden, with_maximum=False)
        launches.apply_gates(x, out, gate, None, hidden, excite)

    def backward(self, d_out: Tensor, _wanted: Any, outputs: Any, *inputs: Tensor) -> Gradients:
        (x, *mlp), (_, pooled, hidden, gate) = inputs, outputs
        paths, parts = Paths(d_out, gate), launches.new_channel_parts(x)
        launches.gate_gradients(x, paths, parts)
        d_pooled, *d_mlp = _mlp_gradients(summed(parts), gate, pooled, hidden, *mlp)
        return launches.feature_gradients(x, paths, d_pooled=d_pooled), *d_mlp


class FusedCBAM(Operator):
    def allocate(self, x: Tensor, squeeze: Tensor, *_weights: Tensor) -> list[Tensor]:
        return [*_channel_outputs(x, squeeze), *_maps(x, 2, 1, 1)]

    def forward(self, outputs: Any, *inputs: Tensor) -> None:
        x, squeeze, excite, taps, bias = inputs
        out, pooled, hidden, channel_gate, maps, ties, pixel_gate = outputs
        launches.pool_pixels(x, pooled, squeeze, hidden)
        launches.excite(x, hidden, excite, channel_gate)
        launches.pool_channels(x, channel_gate, maps, ties)
        launches.convolve(maps, taps, bias, pixel_gate, "sigmoid")
        launches.apply_gates(x, out, channel_gate, pixel_gate)

    def backward(self, d_out: Tensor, _wanted: Any, outputs: Any, *inputs: Tensor) -> Gradients:
        x, *mlp, taps, _ = inputs
        _, pooled, hidden, channel_gate, maps, ties, pixel_gate = outputs
        paths, pixel_parts = Paths(d_out, channel_gate, pixel_gate), launches.new_pixel_parts(x)
        launches.gate_gradients(x, paths, pixel_parts=pixel_parts, pixel_gate_is="sigmoid")
        d_logits = summed(pixel_parts)
        d_spatial = launches.tap_gradients(maps, d_logits)

        # The channel gate also feeds the pixel gate, so its gradient needs a second pass.
        d_maps, channel_parts = (
            launches.map_gradients(d_logits, taps),
            launches.new_channel_parts(x),
        )
        paths = paths._replace(maps=maps, d_maps=d_maps, map_ties=ties)
        launches.gate_gradients(x, paths, channel_parts, pooled=pooled)
        totals = summed(channel_parts)
        d_pooled, *d_mlp = _mlp_gradients(totals, channel_gate, pooled, hidden, *mlp)
        return launches.feature_gradients(x, paths, pooled, d_pooled, totals), *d_mlp, *d_spatial


class FusedFAM(Operator):
    def __init__(self, name: str, channel_residual: int) -> None:
        super().__init__(name)
        self.residual = channel_residual

    def allocate(self, x: Tensor, _prior: Tensor, squeeze: Tensor, *_: Tensor) -> list[Tensor]:
        return [*_channel_outputs(x, squeeze), *_maps(x, 1, 1)]

    def forward(self, outputs: Any, *inputs: Tensor) -> None:
        x, prior, squeeze, excite, first_taps, first_bias, second_taps, second_bias = inputs
        out, pooled, hidden, channel_gate, rectified, pixel_gate = outputs
        first = Convolution(prior, first_taps, first_bias, rectified)
        second = Convolution(rectified, second_taps, second_bias, pixel_gate)
        launches.pool_pixels(x, pooled, squeeze, hidden, riders=(first, second))
        launches.apply_gates(x, out, channel_gate, pixel_gate, hidden, excite, self.residual)

    def backward(self, d_out: Tensor, wanted: Any, outputs: Any, *inputs: Tensor) -> Gradients:
        x, prior, *mlp, first_taps, _, second_taps, _ = inputs
        _, pooled, hidden, channel_gate, rectified, pixel_gate = outputs
        paths = Paths(d_out, channel_gate, pixel_gate)
        channel_parts, pixel_parts = launches.new_channel_parts(x), launches.new_pixel_parts(x)
        launches.gate_gradients(x, paths, channel_parts, pixel_parts, pooled, "1 + sigmoid")

        d_second = summed(pixel_parts)
        d_first = launches.map_gradients(d_second, second_taps, rectified)
        d_prior = launches.map_gradients(d_first, first_taps) if wanted[1] else None
        d_spatial = (
            *launches.tap_gradients(prior, d_first),
            *launches.tap_gradients(rectified, d_second),
        )

        totals = summed(channel_parts)
        sigmoid = channel_gate - self.residual if self.residual else channel_gate
        d_pooled, *d_mlp = _mlp_gradients(totals, sigmoid, pooled, hidden, *mlp)
        d_x = launches.feature_gradients(x, paths, pooled, d_pooled, totals)
        return d_x, d_prior, *d_mlp, *d_spatial


se, cbam = FusedSE("se"), FusedCBAM("cbam")
fam, released_fam = FusedFAM("fam", 0), FusedFAM("released_fam", 1)
