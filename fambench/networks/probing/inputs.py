"""The channels and the size of image that a user's network runs on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from fambench.errors import InputError, describe_error
from fambench.loading.sources import where
from fambench.networks.probing.graph import Graph
from fambench.networks.probing.layouts import grids_of
from fambench.networks.probing.outputs import heads_of
from fambench.networks.probing.tracing import Prober
from fambench.records.base import shape_text

PROBE_BATCH = 2
# A convolution with more input channels than this is not the one that sees the image.
MAX_CHANNELS = 32
MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128)
Size = tuple[int, ...]


def declared_size(network: nn.Module) -> Size | None:
    """As timm's, torchvision's and MONAI's transformers, and all of timm's models, state it."""
    for part in network.modules():
        size = getattr(part, "img_size", None) or getattr(part, "image_size", None)
        if isinstance(size, int):
            return (size,) * declared_dims(network)
        if isinstance(size, list | tuple):
            return tuple(size)
    return _size_in_timm(network)


def _size_in_timm(network: nn.Module) -> Size | None:
    size = getattr(network, "pretrained_cfg", {}).get("input_size")
    return tuple(size[1:]) if size else None


def declared_dims(network: nn.Module) -> int:
    return 3 if any(isinstance(part, nn.Conv3d) for part in network.modules()) else 2


def trace_at(prober: Prober, channels: int, size: Size, training: bool = False) -> Graph:
    # One value serves for all, since only a network that needs values gets a copy of them.
    image = torch.full((), 0.5, device="cpu").expand(PROBE_BATCH, channels, *size)
    network = prober.network
    if any(map(is_lazy, [*network.parameters(), *network.buffers()])):
        with in_eval_mode(network), torch.no_grad():
            network(image.clone())
    graph = prober.trace((image,), training=training)
    for node in graph.nodes:
        # Torch takes a batch of 2-D maps for one 3-D map without a batch.
        if node.operator == "conv3d" and len(node.shape) == 4:
            raise InputError("its convolutions are 3-D")
    return graph


@contextmanager
def in_eval_mode(network: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in network.modules()]
    try:
        network.eval()
        yield
    finally:
        for part, mode in modes:
            part.training = mode


def first_run(prober: Prober, name: str, channels: int, size: Size, is_dense: bool | None) -> Graph:
    """At `size` if it can be, and otherwise with the least padding. One channel may be repeated."""
    convolutions = [m for m in prober.network.modules() if isinstance(m, nn.Conv2d | nn.Conv3d)]
    wanted = [conv.in_channels for conv in convolutions[:1] if 0 < conv.in_channels <= MAX_CHANNELS]
    choices = list(dict.fromkeys([*wanted, 1, 3])) if channels == 1 else [channels]
    failure: tuple[bool, Exception] | None = None
    ran = None
    for padded in dict.fromkeys(round_up(size, multiple) for multiple in MULTIPLES):
        for count in choices:
            try:
                graph = trace_at(prober, count, padded)
            except Exception as error:
                if failure is None or prober.passed_a_layer > failure[0]:
                    failure = prober.passed_a_layer, error
                if not prober.passed_a_layer:
                    continue
                choices = [count]
                break
            if is_dense is False or not loses_pixels(graph):
                return graph
            ran, choices = ran or graph, [count]
            break
    if ran:
        return ran
    assert failure
    cause = f"{describe_error(failure[1]).rstrip('.')}{where(failure[1])}"
    raise InputError(
        f"The network {name} cannot run on {shape_text((1, channels, *size))}, padded or not: "
        f"{cause}. {_shape_advice(prober.network, wanted, channels, size)}"
    ) from failure[1]


def round_up(size: Sequence[int], multiple: int) -> Size:
    return tuple(side + -side % multiple for side in size)


def loses_pixels(graph: Graph) -> bool:
    """Whether its largest map is the image at no stride, so that resizing would misalign it."""
    sizes = [node.shape[2:] for node in heads_of(graph).values()]
    largest = max((s for s in sizes if len(s) == len(graph.size)), key=prod, default=graph.size)
    return prod(largest) > 1 and largest not in grids_of(graph.size)


def _shape_advice(network: nn.Module, wanted: list[int], channels: int, size: Size) -> str:
    own_size, dims = declared_size(network), declared_dims(network)
    if dims != len(size):
        return f"It is a {dims}-D network. Give it {dims}-D images, or build it for {len(size)}-D."
    if channels != 1 and wanted and wanted != [channels]:
        return f"It takes {wanted[0]} channels. Build it for {channels}, or give it {wanted[0]}."
    if own_size == size:  # it may have been built for this size, and still not take it
        own_size = _size_in_timm(network)
    if own_size and own_size != size:
        example = shape_text((1, channels, *own_size))
        return f"Give it the size that it is built for, as in --shape {example}."
    return (
        "Give a shape that it takes with --shape. If its forward needs more than the image, wrap "
        "it in a module that supplies the rest."
    )
