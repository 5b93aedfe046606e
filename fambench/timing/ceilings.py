"""What the machine can do at best."""

import torch
from torch import Tensor

from fambench.records.timing import Ceilings, Mode
from fambench.timing.clocks import Call
from fambench.timing.sampling import time_calls

STREAM_ELEMENTS = 2**26  # 256 MB, which no cache holds


def measure_ceilings(device: torch.device, seconds: float) -> Ceilings:
    """The best sample of a large copy, and of a large float32 matrix product."""
    side = 8192 if device.type == "cuda" else 1536
    source, target = torch.ones(2, STREAM_ELEMENTS, device=device)
    left, right, product = torch.rand(3, side, side, device=device)
    # A 1x1 convolution is the same product, and some CPUs run it faster than their BLAS does.
    pixels, kernel = right.view(1, 1, side, side).permute(0, 3, 1, 2), left[..., None, None]
    calls: dict[str, Call] = {
        "copy": lambda: target.copy_(source),
        "matmul": lambda: torch.mm(left, right, out=product),
        "convolution": lambda: torch.conv2d(pixels, kernel),
    }
    best = {name: min(ms) / 1e3 for name, ms in time_calls(calls, seconds, device).wall_ms.items()}
    return Ceilings(
        bytes_per_second=2 * source.nbytes / best["copy"],
        flops_per_second=2 * side**3 / min(best["matmul"], best["convolution"]),
    )


def minimal_pass(features: Tensor, mode: Mode) -> Call:
    """The least that any block which pools and then gates must do: read twice, write once.

    Backward reads the features and the incoming gradient for the gate's, then scales the latter.
    """
    if mode == "inference":
        return lambda: (features.sum(), features * 2)
    forward, incoming = minimal_pass(features, "inference"), torch.ones_like(features)
    return lambda: (forward(), features.sum(), incoming.sum(), incoming * 2)
