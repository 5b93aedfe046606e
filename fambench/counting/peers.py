"""What fvcore, thop, ptflops and torch's own counter say, and where they part from us."""

import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from fambench.counting.borrowing import borrowed, real_copy, shape_only
from fambench.counting.footprint import footprint_of
from fambench.counting.hollow import hollow_kernels, untouched
from fambench.counting.shapes import ShapeMode
from fambench.errors import describe_error, without_folders
from fambench.records.counts import OpCounts, PeerCount

Inputs = Sequence[Tensor]
Shortcut = Callable[[nn.Module, Inputs], AbstractContextManager[Inputs]]
CONVOLUTION, TRANSPOSED, MATRIX = "convolution", "transposed convolution", "matrix product"
MATRIX_OPERATORS = {"linear", "addmm", "matmul", "mm", "bmm", "baddbmm", "einsum"}


@dataclass(frozen=True)
class Peer:
    # Its figure, and the MACs behind it for the whole batch, by kind of operator.
    count: Callable[[nn.Module, Inputs], tuple[int, Counter[str]]]
    unit: str
    shortcut: Shortcut


def _kind_of_operator(name: str) -> str:
    if "conv" in name:
        return TRANSPOSED if "transpose" in name else CONVOLUTION
    return MATRIX if name in MATRIX_OPERATORS else name


def _kind_of_module(module: nn.Module) -> str:
    if isinstance(module, nn.modules.conv._ConvNd):
        return TRANSPOSED if module.transposed else CONVOLUTION
    return MATRIX if isinstance(module, nn.Linear) else type(module).__name__


def _read_after_forward(module: nn.Module, attribute: str) -> Counter[str]:
    """thop and ptflops keep a count on each module, and clear it before they return."""
    kinds: Counter[str] = Counter()

    def read(*_: object) -> None:
        for part in module.modules():
            kinds[_kind_of_module(part)] += int(getattr(part, attribute, 0))

    module.register_forward_hook(read)
    return kinds


def fvcore_counter() -> Any:
    """On import fvcore scripts its losses, and torch 2.16 no longer has `jit.script`."""
    with patch.object(torch.jit, "script", lambda function: function, create=True):
        return import_module("fvcore.nn").FlopCountAnalysis


def _fvcore(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    analysis = fvcore_counter()(module, tuple(inputs))
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    kinds: Counter[str] = Counter()
    for name, macs in analysis.by_operator().items():
        kinds[_kind_of_operator(name)] += int(macs)
    return int(analysis.total()), kinds


def _thop(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    from thop import profile

    kinds = _read_after_forward(module, "total_ops")
    total = int(profile(module, tuple(inputs), verbose=False)[0])
    kinds["shared modules"] = total - kinds.total()
    return total, kinds


def _ptflops(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    from ptflops import get_model_complexity_info

    kinds, positional, printed = (
        _read_after_forward(module, "__flops__"),
        module.forward,
        io.StringIO(),
    )
    # ptflops passes several inputs only by keyword, and then takes the batch to be 1.
    module.forward = lambda inputs: positional(*inputs)
    with redirect_stdout(printed), redirect_stderr(io.StringIO()):
        total, _ = get_model_complexity_info(
            module,
            tuple(inputs[0].shape[1:]),
            print_per_layer_stat=False,
            as_strings=False,
            input_constructor=lambda _: {"inputs": inputs},
        )
    if total is None:
        raise RuntimeError(printed.getvalue().rpartition("exception:")[2].strip())
    kinds["functional calls (mostly pooling and ReLU, counted twice)"] = int(total) - kinds.total()
    return int(total), kinds


def _torch(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        module(*inputs)
    kinds: Counter[str] = Counter()
    for operator, flops in counter.get_flop_counts().get("Global", {}).items():
        kinds[_kind_of_operator(operator.__name__)] += flops // 2
    return counter.get_total_flops(), kinds


@contextmanager
def _on_shapes(module: nn.Module, inputs: Inputs) -> Iterator[Inputs]:
    with borrowed(module, inputs, shape_only) as stand_ins, ShapeMode():
        yield stand_ins


@contextmanager
def _on_hollow_kernels(module: nn.Module, inputs: Inputs) -> Iterator[Inputs]:
    def stand_in(tensor: Tensor) -> Tensor:
        return untouched(tensor) if tensor.is_meta else real_copy(tensor)

    operators = footprint_of(module, inputs).heavy_operators
    with borrowed(module, inputs, stand_in) as stand_ins, hollow_kernels(operators):
        yield stand_ins


def _on_real_tensors(module: nn.Module, inputs: Inputs) -> AbstractContextManager[Inputs]:
    return borrowed(module, inputs, real_copy)


COUNTERS = {
    "fvcore": Peer(_fvcore, "MACs", _on_hollow_kernels),
    "thop": Peer(_thop, "MACs", _on_shapes),
    "ptflops": Peer(_ptflops, "MACs", _on_shapes),
    "torch": Peer(_torch, "FLOPs", _on_shapes),
}


def count_with_peers(module: nn.Module, inputs: Inputs, ours: OpCounts) -> dict[str, PeerCount]:
    """Shortcuts are taken only where our own count showed that shapes alone are enough."""
    counts = {}
    for name, peer in COUNTERS.items():
        route = peer.shortcut if ours.counted_on == "shapes" else _on_real_tensors
        found: dict[str, Any]
        with warnings.catch_warnings(action="ignore"):
            try:
                with route(module, inputs) as stand_ins, torch.no_grad():
                    value, kinds = peer.count(module, stand_ins)
                found = {"value": value, "excess_macs": _excess(kinds, ours)}
            except Exception as error:
                found = {"reason": without_folders(describe_error(error))}
            counts[name] = PeerCount(version=_version(name), unit=peer.unit, **found)
    return counts


def _version(name: str) -> str:
    # Two distributions install `thop`, so it is asked itself.
    return import_module("thop").__version__ if name == "thop" else version(name)


def _excess(theirs: Counter[str], ours: OpCounts) -> dict[str, int]:
    excess = theirs.copy()
    for name, cost in ours.by_operator.items():
        kind = _kind_of_operator(name)
        excess[CONVOLUTION if kind == TRANSPOSED and kind not in theirs else kind] -= cost.macs
    return {kind: macs for kind, macs in excess.items() if macs}
