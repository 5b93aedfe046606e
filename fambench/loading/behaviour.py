"""What a user's module is when it is built, whichever file, setting or variable made it so."""

import hashlib
import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from fambench.loading.randomness import seeded
from fambench.records.keys import key_of

# Builds the module, and makes its inputs.
Probe = Callable[[], tuple[nn.Module, Sequence[Tensor]]]


class OperatorLog(TorchDispatchMode):
    """Each operator that runs, with its tensors' shapes and its other arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[str] = []
        # Tensors that no logged operator made: weights, inputs, and constants from anywhere.
        self.given: list[Tensor] = []
        self._seen = WeakIdKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the wrapper that this asks for takes a second to import

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append(f"{func}{tree_map(self._shown, (args, kwargs))}")
        result = func(*args, **(kwargs or {}))
        self._seen.update((leaf, True) for leaf in tree_leaves(result) if isinstance(leaf, Tensor))
        return result

    def _shown(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return (
                value
                if isinstance(value, int | float | str | torch.dtype | None)
                else type(value).__name__
            )
        if value not in self._seen:
            self._seen[value] = True
            self.given.append(value)
        return tuple(value.shape)


def behaviour_of(probes: Sequence[Probe]) -> str:
    """A digest of its structure, its seeded weights, its operators and its output."""
    return _digest_of(probes, _structure, _weights, _calls)


def structure_of(probes: Sequence[Probe]) -> str:
    """Unlike its weights and output, this is the same on every processor."""
    return _digest_of(probes, _structure)


def _digest_of(
    probes: Sequence[Probe], *views: Callable[[nn.Module, Sequence[Tensor]], object]
) -> str:
    seen: list[object] = []
    for probe in probes:
        with seeded(), redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            try:
                module, inputs = probe()
                for view in views:
                    seen.append(view(module, inputs))
            except (Exception, SystemExit) as error:  # its check or its cell will say more
                seen.append(type(error).__name__)
    return key_of(seen)


def _structure(module: nn.Module, _inputs: Sequence[Tensor]) -> object:
    return [
        [
            name,
            type(part).__name__,
            repr({key: value for key, value in vars(part).items() if _is_plain(value)}),
            [
                (key, list(t.shape), t.requires_grad)
                for key, t in part.named_parameters(recurse=False)
            ],
        ]
        for name, part in module.named_modules()
    ]


def _weights(module: nn.Module, _inputs: Sequence[Tensor]) -> object:
    return [_digest(tensor) for tensor in (*module.parameters(), *module.buffers())]


def _calls(module: nn.Module, inputs: Sequence[Tensor]) -> object:
    known = {id(tensor) for tensor in (*module.parameters(), *module.buffers(), *inputs)}
    seen: list[object] = []
    for training in (False, True):
        with torch.no_grad(), OperatorLog() as log:
            try:
                # Rounded, since another processor or thread count sums in another order.
                seen.append(f"{float(module.train(training)(*inputs).abs().double().mean()):.3g}")
            except Exception as error:
                seen.append(type(error).__name__)
        seen += [log.calls, [_digest(tensor) for tensor in log.given if id(tensor) not in known]]
    return seen


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | None) or (isinstance(value, str) and "/" not in value)


def _digest(tensor: Tensor) -> str:
    flat = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
    return hashlib.sha256(flat.numpy().data).hexdigest()
