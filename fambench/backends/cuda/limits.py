"""Which calls the Triton kernels can take, and which of those they are worth launching for."""

from functools import cache

import torch
from torch import Tensor

from fambench.backends.cuda.tiles import MAX_GRID_SIDE, MAX_SAMPLE_ELEMENTS

DTYPES = (torch.float32, torch.bfloat16, torch.float16)
MIN_CAPABILITY = (8, 0)  # the oldest GPU that Triton supports

# From about here on, a pass over the features outlasts the host's launches.
DEVICE_BOUND_BYTES = 256 << 20


def fits_kernels(features: Tensor) -> bool:
    samples, channels, height, width = features.shape
    return (
        features.dtype in DTYPES
        and 0 < samples <= MAX_GRID_SIDE
        and channels <= MAX_GRID_SIDE
        and 0 < channels * height * width <= MAX_SAMPLE_ELEMENTS
        and _is_supported(features.device)
    )


@torch.compiler.assume_constant_result
def _is_supported(device: torch.device) -> bool:
    return _capability(device) >= MIN_CAPABILITY


_capability = cache(torch.cuda.get_device_capability)


def launches_are_hidden(features: Tensor) -> bool:
    """A Triton launch costs the host more than torch's do, so a form that replaces few would lose.

    A graph is captured, and warmed up, on a stream other than the default one. Going by the stream
    therefore has the kernels compiled before the capture begins.
    """
    if torch.compiler.is_compiling() or features.nbytes >= DEVICE_BOUND_BYTES:
        return True
    return _is_on_side_stream(features.device)


def _is_on_side_stream(device: torch.device) -> bool:
    return torch.cuda.current_stream(device) != torch.cuda.default_stream(device)
