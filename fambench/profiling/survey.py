"""Finding each operator's place and work, in a call whose times are thrown away."""

from collections import Counter
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.autograd.profiler import record_function

from fambench.counting.charging import bytes_moved, charge_for
from fambench.counting.one_call import cost_of_call
from fambench.counting.operators import name_of, tensors_in
from fambench.counting.shapes import ShapeMode
from fambench.counting.trace import OperatorTrace
from fambench.counting.written_out import WRITTEN_OUT
from fambench.profiling.labels import Label
from fambench.profiling.places import Places
from fambench.profiling.trace import NOTE
from fambench.records.counts import Cost


class Survey(ShapeMode):
    """Leaves a numbered note in the trace, within each operator that it sees."""

    def __init__(self, places: Places) -> None:
        super().__init__()
        self.places = places
        self.notes: list[Label] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, HigherOrderOperator) or func.namespace == "profiler":
            return func(*args, **(kwargs or {}))
        result, operations, moved = _counted(func, args, kwargs or {})
        with record_function(f"{NOTE}{len(self.notes)}"):
            self.notes.append(Label(self.places.here(), operations, moved))
        return result


def _counted(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, int | None, int]:
    """The result, the operations and the bytes moved.

    It is counted as it runs, since torch's kernels for shapes alone take a second to import.
    """
    if name_of(func) in WRITTEN_OUT:  # a fused kernel never stores what its written form does
        result, cost = func(*args, **kwargs), cost_of_call(func, args, kwargs)
        moved = bytes_moved(tensors_in((args, kwargs)), tensors_in(result))
        return result, cost and cost.operations, moved
    with OperatorTrace() as trace:
        result = func(*args, **kwargs)
    cost = Cost(**sum(trace.rows.values(), Counter[str]()))
    if name_of(func) == "convolution_backward":
        return result, _convolution_backward_operations(*args), cost.bytes_moved
    return result, None if trace.unknown else cost.operations, cost.bytes_moved


def _convolution_backward_operations(gradient: Any, features: Any, weight: Any, *rest: Any) -> int:
    """Counting has no rules for the backward pass, where convolutions do most of the arithmetic.

    The gradient of the input takes the forward pass's MACs again, and so does that of the weights.
    """
    _, *geometry, (of_input, of_weight, of_bias) = rest
    arguments = (features, weight, None, *geometry)
    macs = charge_for(torch.ops.aten.convolution.default, arguments, {}, gradient).fields["macs"]
    return int(2 * macs * (of_input + of_weight) + (gradient.numel() if of_bias else 0))
