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
_SHARED_SOURCES = (Path(__file__).with_name(name) for name in ("jit.py", "lanes.py", "tiles.py"))
_REVISION = zlib.crc32(b"".join(path.read_bytes() for path in _SHARED_SOURCES))

# Numba's workqueue threading layer aborts the process if two threads enter it at once.
_THREAD_POOL = Lock()


class Kernel:
    """A loop over `prange`, run on no more threads than torch may use or its work pays for.

    The one-thread form is compiled apart: it compiles and starts several times faster.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.serial, self.parallel = _compile(function, False), _compile(function, True)

    def __call__(self, work: int, *arguments: object) -> None:
        threads = min(torch.get_num_threads(), work // MIN_WORK_PER_THREAD)
        if threads < 2:
            self.serial(*arguments)
        else:
            with _THREAD_POOL:
                numba.set_num_threads(min(threads, _start_threads()))
                self.parallel(*arguments)


def _compile(function: Any, parallel: bool) -> Any:
    # The cache tells functions apart by name, not by options.
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{'parallel' if parallel else 'serial'}_{_REVISION:x}"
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
