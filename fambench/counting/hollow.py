"""CPU kernels that return tensors of the right shape without computing their values.

fvcore traces real tensors but reads only shapes, so this spares it the arithmetic. A dispatch mode
cannot do the job: the tracer sees nothing through one, and counts zero.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from fambench.counting.borrowing import shape_only
from fambench.counting.footprint import is_heavy
from fambench.counting.shapes import ShapeMode

aten = torch.ops.aten
CONVOLUTION = aten.convolution.default
MAX_UNTOUCHED_BYTES = 2**31
SHAPE_ARITHMETIC = {"_unsafe_view", "empty_like", "new_empty", "resize_", "_to_copy"}


def untouched(tensor: Tensor) -> Tensor:
    """Pages that are never written cost nothing. Indices are zeros, which are always valid."""
    if tensor.is_floating_point() and tensor.nbytes <= MAX_UNTOUCHED_BYTES:
        return torch.empty_like(tensor, device="cpu")
    return torch.zeros((), dtype=tensor.dtype).expand(tensor.shape)


@contextmanager
def hollow_kernels(operators: Iterable[Any]) -> Iterator[None]:
    """This changes the whole process while it lasts, so no other thread may use torch."""
    with torch.library._scoped_library("aten", "IMPL") as library, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of each override
        for operator in operators:
            if operator.namespace == "aten" and operator._opname not in SHAPE_ARITHMETIC:
                # The tracer skips `convolution`, and records the `_convolution` that it calls.
                traced = aten._convolution.default if operator is CONVOLUTION else operator
                library.impl(traced, _hollow(traced), "CPU", with_keyset=True)
        yield


def _hollow(operator: Any) -> Callable[..., Any]:
    real = torch.library.get_kernel(operator, "CPU")

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        # The tracer does its arithmetic on sizes with small tensors, which must stay real.
        if not is_heavy(*tree_leaves(args)):
            return real.call_boxed(keys, *_with_tensors(operator, args), **kwargs)
        if operator._schema.is_mutable:
            return args[0]
        shapes = tree_map_only(Tensor, shape_only, args)
        if operator is aten._convolution.default:
            return untouched(ShapeMode.call(CONVOLUTION, shapes[:9], {}))
        return tree_map_only(Tensor, untouched, ShapeMode.call(operator, shapes, kwargs))

    return kernel


def _with_tensors(operator: Any, args: Any) -> list[Any]:
    """The 2 in `x * 2` reaches a Python kernel as a number, which the real kernel refuses."""
    return [
        torch.tensor(value, dtype=torch.result_type(args[0], value))
        if isinstance(value, int | float) and str(declared.type) == "Tensor"
        else value
        for value, declared in zip(args, operator._schema.arguments, strict=False)
    ]
