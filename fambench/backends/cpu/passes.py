"""The passes that the primitives are made of, on a CPU. `primitives.Passes` describes each."""

import torch
from torch import Tensor

from fambench.backends.cpu.functions import ApplyGates, MapConvolution, Pool, working_dtype
from fambench.backends.cpu.pages import FRESH_BYTES
from fambench.backends.fitting import dense, result_dtype

CONVOLUTION_DTYPES = (torch.float32, torch.float64)
FEATURE_DTYPES = (*CONVOLUTION_DTYPES, torch.bfloat16)
MIN_BYTES_FOR_ONE_GATE = 2 << 20


def takes(features: Tensor) -> bool:
    """torch.compile cannot trace Numba, and writes CPU kernels of its own."""
    return (
        not torch.compiler.is_compiling()
        and features.dtype in FEATURE_DTYPES
        and features.numel() > 0
    )


def one_gate_pays(features: Tensor) -> bool:
    """One product is one pass already, so the kernel gains only backward, or by streaming."""
    least_bytes = MIN_BYTES_FOR_ONE_GATE if torch.is_grad_enabled() else FRESH_BYTES
    return features.numel() * features.element_size() >= least_bytes


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`to` costs a microsecond even when it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def pool_pixels(features: Tensor) -> Tensor:
    return _cast(Pool.call(dense(features), None), features.dtype)


def pool_channels(features: Tensor, channel_gate: Tensor) -> Tensor:
    widened = _cast(channel_gate, working_dtype(features))
    return _cast(Pool.call(dense(features), widened), features.dtype)


def apply_gates(features: Tensor, channel_gate: Tensor, pixel_gate: Tensor | None) -> Tensor:
    dtype = working_dtype(features)
    widened_pixel_gate = None if pixel_gate is None else _cast(pixel_gate, dtype)
    return ApplyGates.call(dense(features), _cast(channel_gate, dtype), widened_pixel_gate)


def convolve(maps: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor | None:
    dtype = result_dtype(maps, taps, bias)
    if dtype is None or taps.dtype not in CONVOLUTION_DTYPES:
        return None
    return _cast(MapConvolution.call(_cast(maps, taps.dtype), taps, bias), dtype)
