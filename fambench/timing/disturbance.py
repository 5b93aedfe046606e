"""Noticing other work on the machine, or on the GPU, while a group is timed."""

import os
import time
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
import torch

# The system counts its cores' time in hundredths of a second, so less than this says nothing.
SHORTEST_WATCH_SECONDS = 0.1


class Disturbance:
    """From its making until `found` is called."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.gpu_was_shared = device, gpu_has_others(device)
        self.start, self.waited, self.others = perf_counter(), _seconds_waited(), _others_seconds()

    def found(self) -> dict[str, Any]:
        """Fields of `Timings`."""
        seconds, waited = perf_counter() - self.start, _seconds_waited()
        load = max(0, _others_seconds() - self.others) / seconds / (psutil.cpu_count() or 1)
        found = {
            "load_share": round(load, 3) if seconds > SHORTEST_WATCH_SECONDS else None,
            "gpu_was_shared": self.gpu_was_shared or gpu_has_others(self.device),
        }
        if waited is not None and self.waited is not None:
            found["waited_share"] = round(max(0, waited - self.waited) / seconds, 3)
        return found


def _seconds_waited() -> float | None:
    """How long this process's threads have queued for a core: the second field of schedstat."""
    try:
        threads = [path.read_text() for path in Path("/proc/self/task").glob("*/schedstat")]
    except OSError:  # a thread ended meanwhile
        return None
    return sum(int(text.split()[1]) for text in threads) / 1e9 if threads else None


def _others_seconds() -> float:
    """The cores' busy time, with what a hypervisor took from them, less our own."""
    times = psutil.cpu_times()
    busy = sum(getattr(times, kind, 0) for kind in ("user", "nice", "system", "steal"))
    return busy - time.process_time()


def gpu_has_others(device: torch.device) -> bool:
    """By NVML. A notebook that started us may hold the card, but waits while we time."""
    if device.type != "cuda":
        return False
    import pynvml

    torch.cuda.synchronize(device)  # so that we are among the card's processes
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByUUID(
            f"GPU-{torch.cuda.get_device_properties(device).uuid}"
        )
        listed = [each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(card)]
        if os.getpid() not in listed:  # in a container, NVML gives the host's numbers
            return len(listed) > 1
        return bool(set(listed) - {os.getpid(), *(each.pid for each in psutil.Process().parents())})
    return False
