"""The machine and the settings in force, as they are recorded with each cell."""

import os
import platform
import subprocess
from contextlib import suppress
from functools import cache

import torch

from fambench.records.results import Environment, Gpu
from fambench.timing.host import processor_name


def describe_environment(device: torch.device) -> Environment:
    on_gpu = device.type == "cuda"
    return Environment(
        device="cuda" if on_gpu else "cpu",
        processor=processor_name(),
        threads=torch.get_num_threads(),
        gpu=_gpu(device) if on_gpu else None,
        tf32=on_gpu and torch.backends.cudnn.conv.fp32_precision == "tf32",  # type: ignore[attr-defined]
        cudnn_autotune=on_gpu and torch.backends.cudnn.benchmark,
        reuses_memory=platform.libc_ver()[0] == "glibc"
        and os.environ.get("MALLOC_MMAP_MAX_") == "0",
        torch=str(torch.__version__),
        python=platform.python_version(),
        system=f"{platform.system()} {platform.machine()}",
    )


@cache
def _gpu(device: torch.device) -> Gpu:
    properties = torch.cuda.get_device_properties(device)
    query = "--query-gpu=driver_version,clocks.max.sm,clocks.max.memory"
    driver = clocks = None
    with suppress(OSError, subprocess.SubprocessError, ValueError):
        command = ["nvidia-smi", f"--id=GPU-{properties.uuid}", query, "--format=csv,noheader"]
        driver, clocks = (
            subprocess.check_output(command, text=True, timeout=20).strip().split(", ", 1)
        )
    return Gpu(
        name=properties.name,
        driver=driver,
        max_clocks=clocks,
        cuda=torch.version.cuda,
        cudnn=torch.backends.cudnn.version(),
    )
