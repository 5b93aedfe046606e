"""How the Numba kernels are compiled and called."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
kernel: Any = numba.njit(parallel=True, nogil=True, cache=True, **_OPTIONS)
helper: Any = numba.njit(**_OPTIONS)

MIN_ELEMENTS_PER_THREAD = 16_384
KERNEL_DTYPES = (torch.float32, torch.float64)


@intrinsic
def maximum(_context: Any, a: Any, b: Any) -> Any:
    """LLVM's maximum: it passes NaN on, as torch does, and unlike a comparison it vectorises."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        signature = ir.FunctionType(kind, [kind, kind])
        function = builder.module.declare_intrinsic("llvm.maximum", [kind], signature)
        return builder.call(function, arguments)

    return a(a, a), emit


@cache
def _start_threads() -> None:
    # Numba shares torch's OpenMP runtime, and resets its thread count on starting.
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)


def launch(function: Callable[..., None], work: int, *arguments: object) -> None:
    """Call a kernel on tensors, with no more threads than torch may use or `work` pays for."""
    _start_threads()
    allowed = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(max(1, min(allowed, work // MIN_ELEMENTS_PER_THREAD)))
    function(*[a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments])
