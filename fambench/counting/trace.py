"""Seeing every operator that a forward pass runs, and charging it to a module."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch._ops import HigherOrderOperator
from torch.overrides import TorchFunctionMode

from fambench.counting.charging import Charge, bytes_moved, charge_for, does_no_work
from fambench.counting.graphs import is_graph, is_training_call
from fambench.counting.operators import is_composite, name_of, run_in_parts, tensors_in
from fambench.counting.rules.copies import no_arithmetic
from fambench.counting.rules.reasons import reason_for
from fambench.counting.rules.table import RULES, Rule
from fambench.counting.shapes import ShapeMode
from fambench.counting.user_rules import OPERATOR_RULES, module_rule
from fambench.counting.written_out import WRITTEN_OUT

# The copies that these make on the way to a matrix product are an accident of spelling.
PRODUCT_SPELLINGS = {"einsum", "tensordot"}
WAYS_OUT_OF_TORCH = {Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr}
OUTSIDE_TORCH = Charge({}, "Values were handed to NumPy or to a kernel that torch cannot see.")


class OperatorTrace(ShapeMode):
    """Use under `inference_mode`, where composite operators arrive whole."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.unknown: Counter[str] = Counter()
        self.unknown_reasons: dict[str, str] = {}
        self.user_rules: Counter[str] = Counter()
        self.ran_training_graph = False
        self._modules: list[str] = []
        self._composites: list[str] = []
        self._graphs: set[str] = set()
        self._modules_with_rules: set[str] = set()

    def follow(self, root: nn.Module) -> None:
        """Adds hooks for good, so `root` must be borrowed."""

        def leave(*_: object) -> None:
            self._modules.pop()

        # Through `nn.Module`, since a scripted module refuses these methods but runs the hooks.
        for path, module in root.named_modules():
            nn.Module.register_forward_pre_hook(
                module, lambda *_, path=path: self._modules.append(path), prepend=True
            )
            if rule := module_rule(module):
                self._modules_with_rules.add(path)
                module.register_forward_hook(partial(self._charge_module, rule), with_kwargs=True)
            if is_graph(module):
                self._graphs.add(path)
            nn.Module.register_forward_hook(module, leave, always_call=True)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, name_of(func)
        if self.is_under_module_rule():
            return self.call(func, args, kwargs)
        if name in WRITTEN_OUT:
            return self._in_parts(name, WRITTEN_OUT[name], args, kwargs)
        if isinstance(func, HigherOrderOperator):
            self.record(name, Charge({}, reason_for(name)))
            return func(*args, **kwargs)
        if self._current_module in self._graphs and is_training_call(func, args, kwargs):
            self.ran_training_graph = True
        rule, user_rule = RULES.get(name), OPERATOR_RULES.get(name)
        if rule is None and is_composite(func):
            return self._in_parts(name, partial(run_in_parts, func), args, kwargs)
        result = self.call(func, args, kwargs)
        is_accident = rule is no_arithmetic and PRODUCT_SPELLINGS.intersection(self._composites)
        if not (is_accident or does_no_work(func)):
            self.record(name, charge_for(func, args, kwargs, result, user_rule))
        if user_rule is not None:
            self.user_rules[name] += 1
        return result

    def record(self, name: str, charge: Charge) -> None:
        self.rows[self._current_module, name].update(charge.fields)
        if charge.why_unknown is not None:
            self.unknown[name] += 1
            self.unknown_reasons[name] = charge.why_unknown

    def is_under_module_rule(self) -> bool:
        return not self._modules_with_rules.isdisjoint(self._modules)

    @property
    def _current_module(self) -> str:
        return self._modules[-1] if self._modules else ""

    def _in_parts(self, name: str, parts: Any, args: Any, kwargs: Any) -> Any:
        self._composites.append(name)
        try:
            with self:
                return parts(*args, **kwargs)
        finally:
            self._composites.pop()

    def _charge_module(
        self, rule: Rule, module: nn.Module, args: Any, kwargs: Any, output: Any
    ) -> None:
        if self._modules_with_rules.intersection(self._modules[:-1]):
            return  # an outer module's rule covers this one
        name = type(module).__name__
        inputs = [*tensors_in((args, kwargs)), *module.parameters()]
        moved = {"bytes_moved": bytes_moved(inputs, tensors_in(output))}
        self.record(name, Charge((rule(output, module, *args, **kwargs) or {}) | moved))
        self.user_rules[name] += 1


class OutsideWork(TorchFunctionMode):
    """Tells a trace when real values leave torch, since what is done to them cannot be counted."""

    def __init__(self, trace: OperatorTrace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in WAYS_OUT_OF_TORCH and not self.trace.is_under_module_rule():
            self.trace.record("work outside torch", OUTSIDE_TORCH)
        return func(*args, **(kwargs or {}))
