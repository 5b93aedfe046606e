"""How the Numba kernels are compiled and called."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import numba
import torch

MIN_WORK_PER_THREAD = 65_536

helper: Any = numba.njit(error_model="numpy", forceinline=True)

# Numba's cache notices changes to a kernel's own file, but not to the files that it builds on.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_REVISION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

# Numba's workqueue threading layer aborts the process if two threads enter it at once.
_THREAD_POOL = Lock()


class Kernel:
    """A loop over `prange`, run on no more threads than torch may use or its work pays for.

    The one-thread form is compiled apart: it compiles and starts several times faster.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.serial = _compile(function, "serial", function.__globals__)
        self.parallel = _compile(function, "parallel", function.__globals__, parallel=True)

    def __call__(self, work: Any, *arguments: object) -> Any:
        threads = min(torch.get_num_threads(), work // MIN_WORK_PER_THREAD)
        if threads < 2:
            return self.serial(*arguments)
        with _THREAD_POOL:
            numba.set_num_threads(min(threads, _start_threads()))
            return self.parallel(*arguments)


class Chain(Kernel):
    """Calls to kernels that were defined before it, with no return to Python between them.

    The chain's own `work` settles the threads, so the calls inside it leave that argument out.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.serial, self.parallel = _chain(function, "serial"), _chain(function, "parallel")


def small_kernel(function: Callable[..., Any]) -> Any:
    """A step of a chain that has too little work to repay waking other threads."""
    return _compile(function, "serial", function.__globals__)


def _chain(function: Any, form: str) -> Any:
    scope = {
        name: getattr(value, form) if isinstance(value, Kernel) else value
        for name, value in function.__globals__.items()
    }
    return _compile(function, form, scope)


def _compile(function: Any, form: str, scope: dict[str, Any], parallel: bool = False) -> Any:
    # The cache tells functions apart by name, not by options.
    twin = FunctionType(function.__code__, scope)
    twin.__qualname__ = f"{function.__name__}_{form}_{_REVISION:x}"
    compiled: Any = numba.njit(twin, parallel=parallel, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        compiled.enable_caching()
    return compiled


@cache
def _start_threads() -> int:
    """Numba shares torch's OpenMP runtime, and resets its thread count on starting."""
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
