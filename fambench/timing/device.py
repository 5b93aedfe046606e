"""Which device to use, and the settings that change its speed."""

from typing import Any

import torch

from fambench.errors import InputError
from fambench.timing.host import total_memory_bytes


def resolve_device(name: str | torch.device) -> torch.device:
    name = str(name).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == kind or index.isdecimal())):
        raise InputError(f"Unknown device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    # The count alone includes GPUs whose driver is too old for this torch.
    usable = torch.cuda.device_count() if kind == "cuda" and torch.cuda.is_available() else 0
    if kind == "cuda" and int(index or 0) >= usable:
        raise InputError(
            f"Device '{name}' was asked for, but torch can use {usable} CUDA GPUs. Use "
            "--device cpu, or check the driver and that torch is a CUDA build."
        )
    return torch.device(name)


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return total_memory_bytes()


def apply_settings(threads: int, tf32: bool, cudnn_autotune: bool = False) -> None:
    """For fambench's own processes; a caller's is never changed.

    Torch's default runs float32 convolutions as TF32, and a user's file may ask for even less on
    import. Either would mislabel the precision.
    """
    backends: Any = torch.backends
    torch.set_num_threads(threads)
    # Torch has two sets of switches, and raises when they disagree. The newer are cleared first.
    for newer in (backends, backends.cudnn, backends.mkldnn, backends.mkldnn.conv):
        newer.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = backends.cuda.matmul.allow_tf32 = tf32
    # Autotuning picks kernels by their times, so two runs would round differently.
    backends.cudnn.benchmark, backends.cudnn.deterministic = cudnn_autotune, not cudnn_autotune
