"""Replaying a call as a CUDA graph, which saves the launch of each of its kernels."""

from collections.abc import Callable
from typing import TypeVar

import torch

Result = TypeVar("Result")
WARM_UP_CALLS = 3


def as_graph(call: Callable[[], Result], device: torch.device) -> Callable[[], Result]:
    """Capture needs a few real calls on a side stream first, to settle cuDNN and the allocator."""
    with torch.cuda.device(device):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_CALLS):
                call()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = call()

    def replay() -> Result:
        graph.replay()
        return result

    return replay
