"""Blocks and networks made ready to count, and the memory that they would need."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from fambench.attention.prior_input import PriorByPosition, block_inputs
from fambench.attention.spec import BlockSpec
from fambench.counting.count import count_ops
from fambench.counting.footprint import footprint_of
from fambench.errors import NotApplicableError
from fambench.networks.build import build_network
from fambench.networks.placing.filling import sites_rule
from fambench.networks.spec import NetworkSpec
from fambench.networks.task_network import TaskNetwork
from fambench.records.base import Shape, shape_text
from fambench.records.checks import Trial
from fambench.records.counts import OpCounts
from fambench.records.task import Signature
from fambench.timing.device import memory_bytes

Value = TypeVar("Value")
USABLE_MEMORY = 0.5
# A block that needs this many times its input is not linear in its pixels.
QUADRATIC_FACTOR = 64
EXTRAPOLATION_SIDES = {2: (16, 32, 48), 3: (6, 10, 14)}


def shapes_first(attempt: Callable[[str], Value]) -> Value:
    """`attempt("meta")` allocates nothing. What cannot run there gets `attempt("cpu")`."""
    try:
        return attempt("meta")
    except NotApplicableError:
        raise
    except Exception:
        pass
    return attempt("cpu")


@dataclass(frozen=True)
class CountedNetwork:
    model: TaskNetwork
    inputs: list[Tensor]
    counts: OpCounts
    # The channels-first maps that the blocks get.
    sites: dict[str, Shape]
    # The image's shape after any padding.
    shape: Shape
    # Of the decoder's map, at each site on a skip connection.
    gating_channels: dict[str, int]


def counted_network(
    network: NetworkSpec,
    block: BlockSpec,
    shape: Shape,
    width: float,
    signature: Signature | None = None,
    prior_is_input: bool = False,
) -> CountedNetwork:
    def attempt(device: str) -> CountedNetwork:
        torch.manual_seed(0)
        # Users' code may read its tensors' values as it builds, so it builds for real.
        with torch.device(device if network.is_built_in and block.is_built_in else "cpu"):
            model = build_network(
                network, block, width, signature=signature, size=shape[2:], in_channels=shape[1]
            )
            if prior_is_input:
                model.add_prior_channel()
        shapes: dict[str, Shape] = {}
        calls: Counter[str] = Counter()

        def note(name: str, _site: nn.Module, given: Any) -> None:
            """A shared module, such as a ResNet block's ReLU, runs its site at each call."""
            calls[name] += 1
            label = name if calls[name] == 1 else f"{name} (call {calls[name]})"
            shapes[label] = tuple(given[0].shape)

        hooks = [
            site.register_forward_pre_hook(partial(note, name))
            for name, site in model.sites().items()
        ]
        # A count that fails on shapes alone starts again on real tensors.
        hooks.append(model.register_forward_pre_hook(lambda *_: calls.clear()))
        inputs = [torch.rand(shape[0], count, *shape[2:], device=device) for count in (shape[1], 1)]
        counts = count_ops(model, *inputs)
        for hook in hooks:
            hook.remove()
        ran = (*shape[:2], *model.padded_size(shape[2:]))
        gating = {n: s.gating_channels for n, s in model.sites().items() if s.gating_channels}
        return CountedNetwork(model, inputs, counts, shapes, ran, gating)

    return shapes_first(attempt)


def site_trials(
    network: NetworkSpec,
    block: BlockSpec,
    shape: Shape,
    width: float,
    signature: Signature | None = None,
    modes: tuple[bool, ...] = (False,),
) -> list[Trial]:
    """The block's trials in this network, found without running the block.

    `modes` says, for each way that it will run, whether that is training.
    """
    placement = {"sites": sites_rule(block), "replace": block.replace}
    empty = BlockSpec("none", "none", {key: value for key, value in placement.items() if value})
    counted = counted_network(network, empty, shape, width, signature)
    trials = (
        Trial(
            shape=site_shape,
            training=training,
            narrowed=counted.model.narrowed,
            gating_channels=counted.gating_channels.get(name) if block.is_skip_gate else None,
        )
        for training in modes
        for name, site_shape in counted.sites.items()
    )
    return list(dict.fromkeys(trials))


def block_peak_bytes(block: nn.Module, shape: Shape) -> float:
    """Found on shapes alone, or else extrapolated from three small maps."""
    try:
        return footprint_of(PriorByPosition(block), block_inputs(block, shape, "meta")).peak_bytes
    except Exception:
        pass
    dims = len(shape) - 2
    sizes = [(side,) * dims for side in EXTRAPOLATION_SIDES[dims]]
    try:
        small = [block_inputs(block, (1, shape[1], *size), "cpu") for size in sizes]
        peaks = [
            footprint_of(PriorByPosition(block), inputs, torch.clone).peak_bytes for inputs in small
        ]
    except Exception:
        return 0  # it fails at these sizes, and will say so itself if it fails at the real one
    curve = np.polynomial.Polynomial.fit([prod(size) for size in sizes], peaks, 2)
    return shape[0] * float(curve(prod(shape[2:])))


def require_fit(
    block: BlockSpec,
    shapes: list[Shape],
    training: bool,
    device: torch.device,
    narrowed: bool = False,
) -> None:
    """Raises instead of letting the block exhaust the machine."""
    if not shapes:
        return
    peaks = {
        shape: block_peak_bytes(block.build(shape[1], narrowed, len(shape) - 2), shape)
        for shape in set(shapes)
    }
    worst = max(peaks, key=peaks.__getitem__)
    # Training keeps what every site made, and its gradients.
    needed = sum(peaks[shape] for shape in shapes) + peaks[worst] if training else peaks[worst]
    available = memory_bytes(device)
    message = (
        f"{block.name} would need about {needed / 1e9:,.0f} GB at {shape_text(worst)}, and the "
        f"device has {available / 1e9:,.0f} GB"
    )
    is_quadratic = peaks[worst] > QUADRATIC_FACTOR * 4 * prod(worst)
    if is_quadratic and needed > USABLE_MEMORY * available:
        raise NotApplicableError(f"{message}: its memory grows faster than its pixels.")
    if needed > available:
        raise MemoryError(f"{message}.")
