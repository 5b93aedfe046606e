"""Copies that can be left out, because the very next step only reads them.

A copy that lives any longer may be there to be overwritten, or to outlast its original.
"""

import torch
from torch import Tensor

from fambench.backends.rewrites.table import NEEDLESS_COPY, NEEDLESS_LAYOUT_CHANGE, Use

SUMS = ("+", "-")
PRODUCTS = ("*", "/")
LAYOUT_FREE_METHODS = ("mean", "sum")


def _arithmetic_only_reads_it(use: Use) -> bool:
    """Autograd keeps a product's operands, and the original might change before the backward."""
    operator = use.fate.next_operator
    return operator in SUMS or (operator in PRODUCTS and not torch.is_grad_enabled())


@NEEDLESS_COPY.of(Tensor.clone, torch.clone)
def clone(use: Use, x: Tensor, **options: object) -> Tensor | None:
    return x if not options and _arithmetic_only_reads_it(use) else None


@NEEDLESS_COPY.of(Tensor.repeat)
def repeat(use: Use, x: Tensor, *counts: object, **options: object) -> Tensor | None:
    """The left operand sets the layout of the result, so only the right one may change."""
    if options or len(counts) != x.ndim or not x.is_contiguous():
        return None
    sides = []
    for count, side in zip(counts, x.shape, strict=True):
        if type(count) is not int or count < 1 or 1 not in (count, side):
            return None
        sides.append(count * side)
    return x.expand(sides) if use.fate.is_right_operand and _arithmetic_only_reads_it(use) else None


@NEEDLESS_LAYOUT_CHANGE.of(Tensor.contiguous)
def contiguous(use: Use, x: Tensor, **options: object) -> Tensor | None:
    if options or x.is_contiguous() or use.fate.next_method not in LAYOUT_FREE_METHODS:
        return None
    return x
