"""The most memory that one call holds at once, beyond what was held before it."""

import os
from itertools import accumulate

import torch
from torch.autograd.profiler import profile

from fambench.timing.clocks import Call


def peak_bytes(call: Call, device: str | torch.device) -> int:
    """By torch's allocator, so outputs and temporaries count, and weights and inputs do not."""
    if torch.device(device).type == "cuda":
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    with profile(profile_memory=True, use_kineto=True) as recording:
        call()
    assert recording.kineto_results is not None
    changes = [event for event in recording.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in changes), initial=0))
