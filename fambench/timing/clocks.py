"""Taking one sample, on a CPU or a GPU."""

from collections.abc import Callable
from time import perf_counter_ns

import torch

Call = Callable[[], object]


class CpuClock:
    def sample(self, call: Call, repeats: int) -> tuple[float, float | None]:
        """Wall and device-event milliseconds for each call."""
        start = perf_counter_ns()
        for _ in range(repeats):
            call()
        return max(1, perf_counter_ns() - start) / repeats / 1e6, None


class CudaClock(CpuClock):
    def __init__(self, device: torch.device, cold_cache: bool) -> None:
        self.device = device
        self.events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self.filler = None
        if cold_cache:
            cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size
            self.filler = torch.empty(2 * cache_bytes, dtype=torch.uint8, device=device)

    def sample(self, call: Call, repeats: int) -> tuple[float, float | None]:
        first, last = self.events
        stream = torch.cuda.current_stream(self.device)
        if self.filler is not None:
            self.filler.zero_()
        torch.cuda.synchronize(self.device)
        start = perf_counter_ns()
        first.record(stream)
        for _ in range(repeats):
            call()
        last.record(stream)
        torch.cuda.synchronize(self.device)
        wall_ms = (perf_counter_ns() - start) / 1e6
        return wall_ms / repeats, first.elapsed_time(last) / repeats
