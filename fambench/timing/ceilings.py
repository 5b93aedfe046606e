"""What the machine can do at best."""

import torch
from torch import Tensor

from fambench.records.timing import Ceilings, Mode
from fambench.timing.clocks import Call
from fambench.timing.sampling import time_calls

STREAM_ELEMENTS = 2**26  # 256 MB, which no cache holds


def measure_ceilings(device: torch.device, seconds: float) -> Ceilings:
    """The best sample of a large copy, and of a large float32 matrix product or convolution."""
    side, samples = (8192, 128) if device.type == "cuda" else (1536, 2)
    source, target = torch.ones(2, STREAM_ELEMENTS, device=device)
    left, right, product = torch.rand(3, side, side, device=device)
    # Some CPUs run convolutions much faster than their BLAS runs a product.
    maps, kernel = (
        torch.rand(shape, device=device).contiguous(memory_format=torch.channels_last)
        for shape in ((samples, 256, 56, 56), (256, 256, 3, 3))
    )
    flops = {"matmul": 2 * side**3, "convolution": 2 * samples * 54**2 * kernel.numel()}
    calls: dict[str, Call] = {
        "copy": lambda: target.copy_(source),
        "matmul": lambda: torch.mm(left, right, out=product),
        "convolution": lambda: torch.conv2d(maps, kernel),
    }
    best = {name: min(ms) / 1e3 for name, ms in time_calls(calls, seconds, device).wall_ms.items()}
    return Ceilings(
        bytes_per_second=2 * source.nbytes / best["copy"],
        flops_per_second=max(count / best[name] for name, count in flops.items()),
    )


def minimal_pass(features: Tensor, mode: Mode) -> Call:
    """The least that any block which pools and then gates must do: read twice, write once.

    Backward reads the features and the incoming gradient for the gate's, then scales the latter.
    """
    if mode == "inference":
        return lambda: (features.sum(), features * 2)
    forward, incoming = minimal_pass(features, "inference"), torch.ones_like(features)
    return lambda: (forward(), features.sum(), incoming.sum(), incoming * 2)
