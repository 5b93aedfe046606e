"""`count_ops`: the operations in one forward pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from fambench.backends.switch import is_plain, use_backend
from fambench.counting.borrowing import StandIn, borrowed, real_copy, shape_only
from fambench.counting.trace import OperatorTrace
from fambench.records.counts import Cost, OpCounts


def count_ops(module: nn.Module, /, *inputs: Any, **keywords: Any) -> OpCounts:
    """Count `module(*inputs, **keywords)` in eval mode, and leave the module as it was.

    It runs on shapes alone where it can, and otherwise on copies of the real tensors.
    """
    if not is_plain(module):
        module = use_backend(module, "plain")
    try:
        trace, on_shapes = _trace(module, inputs, keywords, shape_only), True
    except Exception:
        trace = None
    if trace is None:  # outside the handler, so that a real error is not chained to the first
        trace, on_shapes = _trace(module, inputs, keywords, real_copy), False
    by_module = _totals((path, row) for (path, _), row in trace.rows.items())
    by_operator = _totals((name, row) for (_, name), row in trace.rows.items())
    return OpCounts(
        **vars(Cost.sum(by_operator.values())),
        params=sum(weight.numel() for weight in module.parameters()),
        by_operator=by_operator,
        by_module=by_module,
        unknown=dict(trace.unknown),
        counted_on="shapes" if on_shapes else "real tensors",
    )


def _trace(module: nn.Module, inputs: Any, keywords: Any, stand_in: StandIn) -> OperatorTrace:
    trace = OperatorTrace()
    fused_before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # one opaque operator for a whole layer
    try:
        with borrowed(module, (inputs, keywords), stand_in) as (inputs, keywords):
            trace.follow(module)
            with torch.inference_mode(), trace:
                module(*inputs, **keywords)
    finally:
        torch.backends.mha.set_fastpath_enabled(fused_before)
    return trace


def _totals(rows: Iterable[tuple[str, Counter[str]]]) -> dict[str, Cost]:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, row in rows:
        totals[name].update(row)
    return {name: Cost(**total) for name, total in totals.items()}
