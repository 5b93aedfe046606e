"""Allocating full-size results."""

import ctypes
import mmap

import torch
from torch import Tensor

# glibc maps a block this large afresh unless its heap has room, and unmaps it when it is freed.
FRESH_BYTES = 32 << 20
FRESH_OFFSET = 64  # where torch's data starts in a fresh mapping
HUGE_PAGES: int | None = getattr(mmap, "MADV_HUGEPAGE", None)


def empty_like(features: Tensor) -> Tensor:
    """Asks Linux for huge pages, as NumPy does: faulting in small ones costs several passes.

    Only for a mapping of its own. Advice on the heap would outlive the tensor, and speed up other
    forms that are timed in the same process.
    """
    result = torch.empty_like(features)
    if HUGE_PAGES is not None and result.nbytes >= FRESH_BYTES:
        start = result.data_ptr() - FRESH_OFFSET
        if start % mmap.PAGESIZE == 0:
            length = ctypes.c_size_t(FRESH_OFFSET + result.nbytes)
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), length, HUGE_PAGES)
    return result
