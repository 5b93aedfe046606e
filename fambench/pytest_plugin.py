"""The `benchmark_block` fixture, for users of pytest-benchmark."""

from collections.abc import Callable
from typing import Any

import pytest


@pytest.fixture
def benchmark_block(benchmark: Any) -> Callable[..., Any]:
    """`benchmark_block(module, *inputs, mode="inference")` times the module on its inputs' device.

    pytest-benchmark alone would time only the queueing of a GPU's work.
    """
    import torch  # here, since pytest imports this file in every project that has fambench

    from fambench.timing.calls import module_call

    def run(module: torch.nn.Module, *inputs: torch.Tensor, mode: Any = "inference") -> Any:
        call, device = module_call(module, inputs, mode), inputs[0].device

        def synchronized() -> Any:
            result = call()
            if device.type != "cpu":
                torch.accelerator.synchronize(device)
            return result

        for _ in range(3):  # warms up, and leaves the queue empty
            synchronized()
        benchmark.extra_info.update(device=str(device), shape=list(inputs[0].shape), mode=mode)
        return benchmark(synchronized)

    return run
