"""From an error or a dead process to the reason that a cell records."""

import os
import signal
from typing import NoReturn

import torch

from fambench.errors import NotApplicableError, describe_error
from fambench.execution.job import Context
from fambench.loading.sources import where
from fambench.records.base import Absence

# From torch's CPU allocator, C++, the CUDA runtime, and cuBLAS or cuDNN.
OUT_OF_MEMORY_WORDS = ("can't allocate memory", "bad_alloc", "out of memory", "ALLOC_FAILED")


def absence_for(error: BaseException) -> Absence:
    if isinstance(error, NotApplicableError):
        return Absence(status="not applicable", reason=str(error))
    is_refusal = any(words in str(error) for words in OUT_OF_MEMORY_WORDS)
    is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or is_refusal
    reason = describe_error(error) + where(error)
    return Absence(status="out of memory" if is_memory else "failed", reason=reason)


def absence_after(context: Context, error: BaseException) -> Absence:
    """Some CUDA errors fail every later call too, and then the process must be replaced."""
    try:
        wait_for(context.device)
    except RuntimeError:
        give_up_process(context, absence_for(error))
    return absence_for(error)


def give_up_process(context: Context, absence: Absence) -> NoReturn:
    context.send("lost", absence)
    os._exit(1)


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def absence_for_exit(status: int) -> Absence:
    if status == -signal.SIGKILL:
        reason = "The worker was killed by SIGKILL, which the system sends when memory runs out."
        return Absence(status="out of memory", reason=reason)
    cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
    return Absence(status="failed", reason=f"The worker crashed with {cause}.")


def absence_for_hang(seconds: float) -> Absence:
    return Absence(
        status="failed", reason=f"No progress for {seconds:g} s (hang_seconds): stopped."
    )
