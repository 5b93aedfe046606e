"""How each outside counter is called.

Each call returns its figure, and the MACs behind that for the whole batch, by kind of operator.
"""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from fambench.counting.rules.recurrent import UNITS

Inputs = Sequence[Tensor]
CONVOLUTION, TRANSPOSED, MATRIX = "convolution", "transposed convolution", "matrix product"
MATRIX_OPERATORS = {"linear", "bilinear", "addmm", "matmul", "mm", "bmm", "baddbmm", "einsum"}
MATRIX_OPERATORS |= {*UNITS, *(f"{name}_cell" for name in UNITS)}
MATRIX_MODULES = (nn.Linear, nn.Bilinear, nn.RNNBase, nn.RNNCellBase)


def kind_of_operator(name: str) -> str:
    if "conv" in name:
        return TRANSPOSED if "transpose" in name else CONVOLUTION
    return MATRIX if name in MATRIX_OPERATORS else name


def _kind_of_module(module: nn.Module) -> str:
    if isinstance(module, nn.modules.conv._ConvNd):
        return TRANSPOSED if module.transposed else CONVOLUTION
    return MATRIX if isinstance(module, MATRIX_MODULES) else type(module).__name__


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


def ask_fvcore(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    analysis = fvcore_counter()(module, tuple(inputs))
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    kinds: Counter[str] = Counter()
    for name, macs in analysis.by_operator().items():
        kinds[kind_of_operator(name)] += int(macs)
    return int(analysis.total()), kinds


def ask_thop(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    from thop import profile

    kinds = _read_after_forward(module, "total_ops")
    total = int(profile(module, tuple(inputs), verbose=False)[0])
    kinds["shared modules and functional calls"] = total - kinds.total()
    return total, kinds


def ask_ptflops(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    from ptflops import get_model_complexity_info

    kinds, positional, printed = (
        _read_after_forward(module, "__flops__"),
        module.forward,
        io.StringIO(),
    )
    # ptflops passes several inputs only by keyword, and then takes the batch to be 1.
    module.forward = lambda inputs: positional(*inputs)
    with _torch_unpatched_after(), redirect_stdout(printed), redirect_stderr(io.StringIO()):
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


@contextmanager
def _torch_unpatched_after() -> Iterator[None]:
    """ptflops replaces functions of torch, and leaves them so if its own cleaning up fails."""
    from ptflops.pytorch_engine import unpatch_functional, unpatch_tensor_ops

    relu = nn.functional.relu
    try:
        yield
    finally:
        if nn.functional.relu is not relu:
            unpatch_functional()
            unpatch_tensor_ops()


def ask_torch(module: nn.Module, inputs: Inputs) -> tuple[int, Counter[str]]:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        module(*inputs)
    kinds: Counter[str] = Counter()
    for operator, flops in counter.get_flop_counts().get("Global", {}).items():
        kinds[kind_of_operator(operator.__name__)] += flops // 2
    return counter.get_total_flops(), kinds
