"""A user's own network, as it is, behind the interface of a backbone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from torch import Tensor, nn

from fambench.errors import describe_error, without_folders
from fambench.loading.sources import where
from fambench.networks.backbone import Backbone
from fambench.networks.demand import DEFAULT_SIDE, Demand
from fambench.networks.placing.spots import Survey
from fambench.networks.pretrained import frozen_modules, normalisation_of
from fambench.networks.probing.graph import Graph, Node
from fambench.networks.probing.inputs import (
    declared_dims,
    declared_size,
    first_run,
    trace_at,
)
from fambench.networks.probing.padding import padding_rule
from fambench.networks.probing.tracing import Prober
from fambench.networks.readout import Readout, readout_of
from fambench.networks.spec import NetworkSpec


class UserBackbone(Backbone):
    min_side = 1

    def __init__(
        self, network: nn.Module, graph: Graph, size: tuple[int, ...], readouts: dict[bool, Readout]
    ) -> None:
        """`readouts` has one for training, under True, and one for eval mode."""
        super().__init__()
        self.network = network
        self.readouts = readouts
        self.input_channels, self.spatial_dims = graph.image.shape[1], len(size)
        self.is_dense = readouts[False].is_dense
        self.untrainable_because = readouts[False].problem or readouts[True].problem
        self.probed_sizes = {size: graph.size, graph.size: graph.size}
        self.overwrites_image = graph.image.is_overwritten
        self.first_layers = [
            node.module for node in graph.nodes if node.is_layer and node.depth == 1
        ]
        self.frozen = frozen_modules(network)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        parts = dict(self.network.named_modules())
        for name in parts.keys() & self.frozen:
            parts[name].training = False
        return self

    def padded_size(self, size: Sequence[int]) -> tuple[int, ...]:
        return self.probed_sizes.get(tuple(size)) or super().padded_size(size)

    def first_convolutions(self) -> list[nn.Conv2d | nn.Conv3d]:
        layers = map(self.network.get_submodule, dict.fromkeys(self.first_layers))
        return [layer for layer in layers if isinstance(layer, nn.Conv2d | nn.Conv3d)]

    def forward(self, image: Tensor) -> Tensor:
        is_repeated = self.input_channels > 1 and image.stride(1) == 0
        given = image.clone() if is_repeated or self.overwrites_image else image
        return self.readouts[self.training](self.network(given), image)


def user_backbone(
    spec: NetworkSpec, network: nn.Module, demand: Demand
) -> tuple[UserBackbone, Survey]:
    dims = demand.spatial_dims or declared_dims(network)
    own_size = declared_size(network) or ()
    size = demand.size or (own_size if len(own_size) == dims else (DEFAULT_SIDE,) * dims)
    prober = Prober(network)
    graph = first_run(prober, spec.name, demand.in_channels or 1, size, demand.is_dense)
    readout, heads = readout_of(graph, demand, spec.own_options)
    in_training, idle = _in_training(prober, graph, readout, heads[0], demand, spec)
    backbone = UserBackbone(network, graph, size, {False: readout, True: in_training})
    channels = demand.in_channels or backbone.input_channels
    backbone.normalisation = normalisation_of(spec, network, graph, channels)
    if backbone.is_dense:
        backbone.size_multiple, backbone.min_side = padding_rule(prober, graph)
    return backbone, Survey(graph, heads, named_decoder(network), idle)


def named_decoder(network: nn.Module) -> tuple[str, ...] | None:
    """A network with children called encoder and decoder has said where its parts are."""
    children = [name for name, _ in network.named_children()]
    return ("decoder",) if {"encoder", "decoder"}.issubset(children) else None


def _in_training(
    prober: Prober, graph: Graph, readout: Readout, head: Node, demand: Demand, spec: NetworkSpec
) -> tuple[Readout, frozenset[str]]:
    """The readout in training, and the modules that then run but get no gradient.

    Many networks return more heads in training, or leave out their last activation.
    """
    try:
        graph = trace_at(prober, graph.image.shape[1], graph.size, training=True)
        readout, heads = readout_of(graph, demand, spec.own_options, like=head)
    except Exception as error:
        cause = without_folders(describe_error(error).rstrip(".") + where(error))
        problem = f"The network fails in training mode: {cause}. A larger image may mend that."
        return replace(readout, problem=problem), frozenset()
    trained = graph.trained_by(heads)
    idle = (call.name for call in graph.single_calls if call.result and call.result not in trained)
    return readout, frozenset(idle)
