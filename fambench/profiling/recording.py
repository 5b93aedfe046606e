"""Running calls under torch's profiler."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

# torch.profiler.profile is a schedule around this one, and takes a second to import the compiler.
from torch.autograd.profiler import profile, record_function

from fambench.profiling.trace import CALL, Event
from fambench.timing.clocks import Call


def record(call: Call, count: int, device: torch.device) -> list[Event]:
    """Without shapes or stacks, whose recording costs more than a small operator does."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    on_gpu = device.type == "cuda"
    with profile(use_kineto=True, use_device="cuda" if on_gpu else None) as recording:
        for _ in range(count):
            with record_function(CALL):
                call()
            if on_gpu:
                torch.cuda.synchronize(device)
    with TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        recording.export_chrome_trace(str(file))
        events: list[Event] = json.loads(file.read_bytes())["traceEvents"]
    return events
