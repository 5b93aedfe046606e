"""Which device to use, and the settings that change its speed."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from fambench.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    name = str(name).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == kind or index.isdecimal())):
        raise InputError(f"Unknown device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"Device '{name}' was asked for, but torch sees {torch.cuda.device_count()} CUDA "
            "GPUs. Use --device cpu, or check the driver and that torch is a CUDA build."
        )
    return torch.device(name)


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


@contextmanager
def device_settings(threads: int | None, tf32: bool) -> Iterator[None]:
    """Torch's default runs float32 convolutions as TF32, which would mislabel their precision."""
    backends = torch.backends
    before = (
        torch.get_num_threads(),
        backends.cudnn.allow_tf32,
        backends.cuda.matmul.allow_tf32,
        backends.cudnn.benchmark,
    )

    def apply(threads: int, conv_tf32: bool, matmul_tf32: bool, autotune: bool) -> None:
        torch.set_num_threads(threads)
        backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32 = conv_tf32, matmul_tf32
        backends.cudnn.benchmark = autotune

    apply(threads or before[0], tf32, tf32, True)
    try:
        yield
    finally:
        apply(*before)
