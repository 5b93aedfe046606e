"""`register_rule`: a user's own count for an operator or a module."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, TypeVar

import torch
from torch import nn

from fambench.counting.charging import is_counted
from fambench.counting.operators import name_of, overloads_of
from fambench.counting.rules.table import Fields, Rule
from fambench.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Mapping[str, int]])
USER_FIELDS = ("macs", "elementwise", "reduced")
# A module's rule is kept on its class, so it travels with a class that is pickled to a worker.
RULE_ATTRIBUTE = "_fambench_rule"
OPERATOR_RULES: dict[str, Rule] = {}


def register_rule(target: Any) -> Callable[[Function], Function]:
    """Say what an operator or a module costs, where fambench cannot know it.

    Put the rule in the file that defines your block: every worker that builds the block imports
    that file. Counts that used the rule name it in `user_rules`.

    Args:
        target: An operator that has no rule, or a module class of your own. An operator is given
            by its name in `unknown`, such as `"mylib::scan"`, or as `torch.ops.mylib.scan`, or as
            a function decorated with `torch.library.custom_op`.

    Returns:
        A decorator for the rule. An operator's rule is called with the output and then all the
        operator's arguments, by position. A module's rule is called with the output, the module
        and the arguments of `forward`, and replaces the count of all that runs inside the module.
        The rule returns a dict of whole numbers, under `macs`, `elementwise` or `reduced`.
        It should read shapes only, since the tensors usually have no values.

    Raises:
        InputError: If the target is neither, or if fambench already counts it.

    Example:
        >>> import torch
        >>> from fambench import count_ops, register_rule
        >>> class Smooth(torch.nn.Module):
        ...     def forward(self, x):  # NumPy's work is not seen by torch
        ...         values = x.numpy()
        ...         return torch.from_numpy((values[1:] + values[:-1]) / 2)
        >>> @register_rule(Smooth)
        ... def smooth_cost(output, module, x):
        ...     return {"elementwise": 2 * output.numel()}
        >>> count_ops(Smooth(), torch.rand(11)).elementwise
        20
    """
    is_module = isinstance(target, type) and issubclass(target, nn.Module)
    name = _module_name(target) if is_module else _operator_name(target)

    def register(function: Function) -> Function:
        rule = _checked(function, name)
        if is_module:
            setattr(target, RULE_ATTRIBUTE, staticmethod(rule))
        else:
            OPERATOR_RULES[name] = rule
        return function

    return register


def module_rule(module: nn.Module) -> Rule | None:
    """A subclass keeps its parent's rule only while it keeps that parent's `forward`."""
    for cls in type(module).__mro__:
        if RULE_ATTRIBUTE in vars(cls):
            return getattr(cls, RULE_ATTRIBUTE)
        if "forward" in vars(cls):
            break
    return None


def _module_name(cls: type) -> str:
    if cls.__module__.partition(".")[0] in ("torch", "fambench"):
        raise InputError(
            f"{cls.__name__} is already counted, and a rule for it would change the counts of the "
            "blocks that yours is compared with. Register the rule for a class of your own."
        )
    return cls.__name__


def _operator_name(target: Any) -> str:
    if isinstance(target, torch.library.CustomOpDef):
        target = target._qualname
    elif isinstance(target, torch._ops.OpOverloadPacket):
        target = target._qualified_op_name
    elif isinstance(target, torch._ops.OpOverload):
        target = target.overloadpacket._qualified_op_name
    if not isinstance(target, str):
        raise InputError(
            f"A rule is for an operator or a module class, not for a {type(target).__name__}. "
            "Write, for example, @register_rule(MyBlock) or @register_rule('mylib::scan')."
        )
    overloads = overloads_of(target) or overloads_of(f"{target}_")
    if not overloads:
        raise InputError(
            f"torch has no operator '{target}'. Give a name that `unknown` lists, and import the "
            "library that defines the operator before you register its rule."
        )
    if any(map(is_counted, overloads)):
        raise InputError(
            f"'{target}' is already counted, by a rule or by its parts. Register rules for the "
            "operators that `unknown` lists, or for your module's class."
        )
    return name_of(overloads[0])


def _checked(function: Callable[..., Any], name: str) -> Rule:
    def rule(*args: Any, **kwargs: Any) -> Fields:
        fields = function(*args, **kwargs)
        is_valid = isinstance(fields, Mapping) and all(
            field in USER_FIELDS and isinstance(count, Integral) and int(count) >= 0
            for field, count in fields.items()
        )
        if not is_valid:
            raise InputError(
                f"The rule for {name} returned {fields!r}. It must return a dict of whole numbers "
                f"that are not negative, with any of the keys {', '.join(USER_FIELDS)}."
            )
        return {field: int(count) for field, count in fields.items()}

    return rule
