"""Watching a few eager steps, to learn whether a graph of one would be the same training."""

import inspect
import itertools
import pickle
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from fambench.errors import describe_error, without_folders
from fambench.loading.behaviour import OperatorLog
from fambench.loading.sources import where
from fambench.training.losses import OwnLoss
from fambench.training.stepper import Stepper
from fambench.training.tracks import Track

# Their results decide what the host does next.
READS_VALUES = re.compile(r"aten\.(_local_scalar_dense|nonzero|masked_select|equal|_?unique)")
# Those on the list in the docs of `torch.use_deterministic_algorithms` that add with atomics.
UNORDERED_SUMS = re.compile(
    r"aten\.((_?upsample_\w*(linear|cubic)|_?adaptive_\w+_pool|\w+_pool3d|grid_sampler|\w+_pad\dd"
    r"|\w+_attention)\w*_backward|scatter_add|scatter_reduce|index_add|nll_loss2d)"
)
OURS_OR_TORCHS = ("fambench.", "torch.")
TORCHS_OWN = frozenset(vars(nn.Identity()))


@dataclass(frozen=True)
class Watched:
    obstacle: str | None
    unordered_operators: list[str]


class StepLog(OperatorLog):
    """Also notes the memory that the step made, and what it read of an earlier step's."""

    def __init__(self, earlier: "StepLog | None" = None) -> None:
        super().__init__()
        self.earlier, self.made, self.carries_over = earlier, WeakIdKeyDictionary(), False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        read = _storages((args, kwargs))
        if self.earlier and any(each in self.earlier.made for each in read):
            self.carries_over = True
        result = super().__torch_dispatch__(func, types, args, kwargs)
        self.made.update((s, True) for s in _storages(result) if not any(s is r for r in read))
        return result


def _storages(tree: object) -> list[torch.UntypedStorage]:
    tensors = (leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))
    return [each.untyped_storage() for each in tensors if each.layout == torch.strided]


def watch(stepper: Stepper, track: Track) -> Watched:
    """Leaves the run's state changed: the caller restores it."""
    stepper.find_gradients()  # the first call may set things up for good
    before, logs = _python_state(stepper), [first := StepLog(), StepLog(first)]
    for log in logs:
        with log:
            stepper.find_gradients()
    after, names = _python_state(stepper), [call.partition("(")[0] for call in logs[0].calls]
    unordered = sorted({name.split(".")[1] for name in names if UNORDERED_SUMS.match(name)})
    if changed := [name for name in after if before.get(name) != after[name]]:
        return Watched(f"each step changes {changed[0]}, which a graph would freeze", unordered)
    if logs[0].calls != logs[1].calls:
        return Watched("its Python does something different at each step", unordered)
    if logs[1].carries_over:  # as in `self.mean = 0.9 * self.mean + ...`, but not `mul_`
        return Watched("each step replaces a tensor that the next one reads", unordered)
    if any(map(READS_VALUES.match, names)):
        return Watched("it reads a tensor's values on the host", unordered)
    try:
        with track.refusing_to_wait():
            stepper.find_gradients()
    except RuntimeError as error:
        reason = without_folders(describe_error(error) + where(error))
        return Watched(f"it waits for the device ({reason})", unordered)
    return Watched(None, unordered)


def _python_state(stepper: Stepper) -> dict[str, object]:
    """All outside the device's tensors that could steer a later step, such as a count of calls."""
    state: dict[str, object] = {
        "Python's random state": random.getstate(),
        "NumPy's random state": pickle.dumps(np.random.get_state()),
    }
    if stepper.device.type != "cpu":
        state["the CPU's random state"] = torch.get_rng_state().numpy().tobytes()
    owners: list[Any] = list(stepper.model.modules())
    if isinstance(stepper.loss, OwnLoss):
        own = stepper.loss.function
        owners += own.modules() if isinstance(own, nn.Module) else [own]
    for number, owner in enumerate(owners):
        if not (owner.__module__ or "").startswith(OURS_OR_TORCHS):
            for name, value in _variables(owner):
                state[
                    f"`{name}` of {getattr(owner, '__name__', type(owner).__name__)} {number}"
                ] = value
    return state


def _variables(owner: Any) -> Iterator[tuple[str, str]]:
    """Its attributes and its class's, and what its code reads from closures and its file."""
    code = owner if inspect.isfunction(owner) else type(owner).__call__
    code = type(owner).forward if isinstance(owner, nn.Module) else code
    found = {**vars(type(owner)), **getattr(owner, "__dict__", {})}
    if inspect.isfunction(code := inspect.unwrap(code)):
        found |= {**code.__globals__, **inspect.getclosurevars(code).nonlocals}
    for name, value in found.items():
        if not name.startswith("__") and name not in TORCHS_OWN:
            yield name, _described(value, 2)


def _described(value: Any, depth: int) -> str:
    """A tensor that is only kept for plotting steers nothing, so tensors are all alike."""
    if isinstance(value, Tensor | nn.Module | ModuleType) or inspect.isroutine(value):
        return ""
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, random.Random | np.random.RandomState):
        return repr(value.__getstate__())
    if isinstance(value, dict | list | tuple) and depth:
        items = value.values() if isinstance(value, dict) else value
        return repr([_described(item, depth - 1) for item in items])
    if isinstance(value, int | float | str | itertools.count):
        return repr(value)
    return _described(dict(getattr(value, "__dict__", {})), depth) if depth else ""
