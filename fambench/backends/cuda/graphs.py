"""Replaying a call as a CUDA graph, which saves the launch of each of its kernels."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import torch

from fambench.errors import FallBackError, NotApplicableError, describe_error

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
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                # On its own stream, since the end of a graph frees its stream's cuBLAS workspace.
                with torch.cuda.graph(graph, stream=side):
                    result = call()
            except Exception as error:
                reason = f"It cannot be captured as a CUDA graph: {describe_error(error)}"
                raise FallBackError(reason, is_fatal=True) from error
    if any("graph is empty" in str(each.message).lower() for each in caught):
        raise NotApplicableError("It launches nothing, so its CUDA graph is empty and has no time.")

    def replay() -> Result:
        graph.replay()
        return result

    return replay
