"""`count_ops`: the operations in one forward pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from fambench.backends.switch import is_plain, use_backend
from fambench.counting.borrowing import (
    StandIn,
    borrowed,
    real_copy,
    shape_lazy_weights,
    shape_only,
)
from fambench.counting.graphs import is_frozen
from fambench.counting.trace import OperatorTrace, OutsideWork
from fambench.errors import InputError
from fambench.records.counts import Cost, OpCounts


def count_ops(module: nn.Module, /, *inputs: Any, **keywords: Any) -> OpCounts:
    """Count one forward pass in eval mode, and leave the module as it was.

    It runs on shapes alone where it can, and otherwise on copies of the real tensors.

    Args:
        module: Any module, on any device. It may be lazy, compiled, scripted, traced or exported.
        *inputs: The arguments of the module. Tensors on the `meta` device take no memory.
        **keywords: The module's keyword arguments.

    Returns:
        The totals `params`, `macs`, `elementwise`, `reduced`, `operations` and `bytes_moved`, for
        the whole batch, and the same `by_operator` and `by_module`. Operators that have no rule
        are listed in `unknown`, and `is_lower_bound` is then true; see `register_rule`.

    Raises:
        InputError: If no true count can be given, as for a graph that was exported in training
            mode. An error in the module's own `forward` is raised as it is.

    Example:
        >>> import torch
        >>> from fambench import count_ops
        >>> counts = count_ops(torch.nn.Conv2d(8, 4, 3, padding=1), torch.rand(2, 8, 16, 16))
        >>> counts.params, counts.macs, counts.elementwise
        (292, 147456, 2048)
    """
    _require_countable(module)
    if not is_plain(module):
        module = use_backend(module, "plain")
    try:
        trace, params = _trace(module, inputs, keywords, shape_only)
        on_shapes = True
    except Exception:
        on_shapes = False
    if not on_shapes:  # outside the handler, so that a real error is not chained to the first
        trace, params = _trace(module, inputs, keywords, real_copy)
    if trace.ran_training_graph:
        raise InputError(
            "This module was traced or exported in training mode, and its graph keeps that mode. "
            "Call .eval() before you trace or export it, or count the original module."
        )
    by_module = _totals((path, row) for (path, _), row in trace.rows.items())
    by_operator = _totals((name, row) for (_, name), row in trace.rows.items())
    return OpCounts(
        **vars(Cost.sum(by_operator.values())),
        params=params,
        by_operator=by_operator,
        by_module=by_module,
        unknown=dict(trace.unknown),
        unknown_reasons=trace.unknown_reasons,
        user_rules=dict(trace.user_rules),
        counted_on="shapes" if on_shapes else "real tensors",
    )


def _require_countable(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(
            f"Only a torch.nn.Module can be counted, and this is a {type(module).__name__}. Build "
            "a class first, wrap a function in a module, or call .module() on an exported program."
        )
    if any(map(is_frozen, module.modules())):
        raise InputError(
            "This module was frozen by torch.jit.freeze, which hides its weights and merges its "
            "layers. Count it before it is frozen."
        )


def _trace(
    module: nn.Module, inputs: Any, keywords: Any, stand_in: StandIn
) -> tuple[OperatorTrace, int]:
    trace = OperatorTrace()
    outside_work = OutsideWork(trace) if stand_in is real_copy else nullcontext()
    with _unfused_layers(), borrowed(module, (inputs, keywords), stand_in) as (inputs, keywords):
        shape_lazy_weights(module, *inputs, **keywords)
        trace.follow(module)
        with torch.inference_mode(), trace, outside_work:
            module(*inputs, **keywords)
        return trace, _count_params(module)


@contextmanager
def _unfused_layers() -> Iterator[None]:
    """torch's fast path runs a whole transformer layer as one opaque operator."""
    fused_before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused_before)


def _count_params(module: nn.Module) -> int:
    """In real numbers, of which a complex weight holds two."""
    total = 0
    for name, weight in module.named_parameters():
        if is_lazy(weight):
            raise InputError(
                f"The lazy weight '{name}' has no size, because the forward pass never calls its "
                "layer. Remove that layer, or give it its sizes."
            )
        total += 2 * weight.numel() if weight.is_complex() else weight.numel()
    return total


def _totals(rows: Iterable[tuple[str, Counter[str]]]) -> dict[str, Cost]:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, row in rows:
        totals[name].update(row)
    return {name: Cost(**total) for name, total in totals.items()}
