"""What fvcore, thop, ptflops and torch's own counter say, and where they part from us."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from fambench.counting.borrowing import borrowed, real_copy, shape_lazy_weights, shape_only
from fambench.counting.distributions import distribution_of
from fambench.counting.footprint import footprint_of
from fambench.counting.hollow import hollow_kernels, untouched
from fambench.counting.peer_calls import (
    CONVOLUTION,
    TRANSPOSED,
    Inputs,
    ask_fvcore,
    ask_ptflops,
    ask_thop,
    ask_torch,
    kind_of_operator,
)
from fambench.counting.shapes import ShapeMode
from fambench.errors import describe_error, without_folders
from fambench.records.counts import OpCounts, PeerCount

Shortcut = Callable[[nn.Module, Inputs], AbstractContextManager[Inputs]]


@dataclass(frozen=True)
class Peer:
    count: Callable[[nn.Module, Inputs], tuple[int, Counter[str]]]
    unit: str
    shortcut: Shortcut
    # Other distributions that install a module of the same name.
    forks: tuple[str, ...] = ()
    how_to_install: str = "Install fambench again to get it."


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
    "fvcore": Peer(ask_fvcore, "MACs", _on_hollow_kernels),
    "thop": Peer(
        ask_thop,
        "MACs",
        _on_shapes,
        forks=("ultralytics-thop",),
        how_to_install="Install fambench with its `thop` extra, or install ultralytics-thop.",
    ),
    "ptflops": Peer(ask_ptflops, "MACs", _on_shapes),
    "torch": Peer(ask_torch, "FLOPs", _on_shapes),
}


def count_with_peers(module: nn.Module, inputs: Inputs, ours: OpCounts) -> dict[str, PeerCount]:
    with warnings.catch_warnings(action="ignore"):
        return {name: _ask(name, peer, module, inputs, ours) for name, peer in COUNTERS.items()}


def _ask(name: str, peer: Peer, module: nn.Module, inputs: Inputs, ours: OpCounts) -> PeerCount:
    """Its shortcut is taken only where our own count showed that shapes alone are enough."""
    answer = partial(PeerCount, version="", unit=peer.unit)
    spec = find_spec(name)
    if spec is None:
        return answer(reason=f"{name} is not installed. {peer.how_to_install}")
    if source := distribution_of(spec.origin, (name, *peer.forks)):
        version = source.version
        answer = partial(answer, version=version, distribution=f"{source.name} {version}")
    route = peer.shortcut if ours.counted_on == "shapes" else _on_real_tensors
    try:
        with route(module, inputs) as stand_ins, torch.no_grad():
            shape_lazy_weights(module, *stand_ins)
            value, kinds = peer.count(module, stand_ins)
    except Exception as error:
        return answer(reason=without_folders(describe_error(error)))
    return answer(value=value, excess_macs=_excess(kinds, ours))


def _excess(theirs: Counter[str], ours: OpCounts) -> dict[str, int]:
    excess = theirs.copy()
    for name, cost in ours.by_operator.items():
        kind = kind_of_operator(name)
        excess[CONVOLUTION if kind == TRANSPOSED and kind not in theirs else kind] -= cost.macs
    return {kind: macs for kind, macs in excess.items() if macs}
