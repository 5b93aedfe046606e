"""`cost_of_call`: the cost of one operator call, by itself."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from fambench.counting.borrowing import StandIn, real_copy, replacing
from fambench.counting.trace import OperatorTrace
from fambench.records.counts import Cost


def cost_of_call(operator: Any, args: Any, kwargs: dict[str, Any] | None = None) -> Cost | None:
    """What `count_ops` charges for `operator(*args, **kwargs)`, or None if a rule is missing.

    `operator` is an overload such as `torch.ops.aten.conv2d.default`, and may be composite. The
    tensors and the random state are left as they were, and a dispatch mode may call this.
    """
    with _disable_current_modes(), torch.random.fork_rng([]):
        try:
            trace = _trace(operator, args, kwargs or {}, _same_layout)
        except Exception:
            trace = _trace(operator, args, kwargs or {}, real_copy)  # it needs values
    return None if trace.unknown else Cost.sum(Cost(**row) for row in trace.rows.values())


def _trace(operator: Any, args: Any, kwargs: dict[str, Any], stand_in: StandIn) -> OperatorTrace:
    args, kwargs = tree_map_only(Tensor, replacing(stand_in), (args, kwargs))
    with torch.inference_mode(), OperatorTrace() as trace:
        operator(*args, **kwargs)
    return trace


def _same_layout(tensor: Tensor) -> Tensor:
    """Unlike `shape_only`, this keeps an expanded axis, which is read only once."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
