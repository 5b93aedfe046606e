"""Recording the graph of a forward pass."""

from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from fambench.counting.borrowing import real_copy, shape_only
from fambench.errors import InputError
from fambench.networks.probing.copying import copy_of
from fambench.networks.probing.graph import Graph
from fambench.networks.probing.recorder import Recorder, tensors_in


class Prober:
    """Traces copies of a network, on shapes alone unless it needs values."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.needs_values = False
        # Whether the last trace, even if it failed, got through a layer.
        self.passed_a_layer = False

    def trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None, training: bool = False
    ) -> Graph:
        """The first tensor among the inputs that has two or three sides is the image."""
        inputs = args, kwargs or {}
        if not self.needs_values:
            try:
                return self._run(
                    self._on_shapes, tree_map_only(Tensor, shape_only, inputs), training
                )
            except Exception as error:
                if not (isinstance(error, NotImplementedError) or "meta" in str(error).lower()):
                    raise
            self.needs_values = True
        return self._run(self._on_values, tree_map_only(Tensor, real_copy, inputs), training)

    @cached_property
    def _on_shapes(self) -> nn.Module:
        return copy_of(self.network, shape_only)

    @cached_property
    def _on_values(self) -> nn.Module:
        return copy_of(self.network, real_copy)

    def _run(self, twin: nn.Module, inputs: Any, training: bool) -> Graph:
        recorder = Recorder(image_in(inputs))
        twin.train(training)
        with ExitStack() as stack:
            for name, module in twin.named_modules():
                if name and not isinstance(module, torch.jit.ScriptModule):
                    enter = partial(recorder.enter, name)
                    stack.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                    stack.enter_context(module.register_forward_hook(recorder.leave))
            # Composite operators arrive whole in inference mode, and `no_grad` still shows.
            try:
                with (
                    torch.random.fork_rng([]),
                    torch.inference_mode(),
                    torch.enable_grad(),
                    recorder,
                ):
                    output = twin(*inputs[0], **inputs[1])
            finally:
                self.passed_a_layer = any(node.is_layer for node in recorder.graph.nodes)
        found = {path: recorder.node_of(tensor) for path, tensor in tensors_in(output)}
        recorder.graph.outputs = {path: node for path, node in found.items() if node}
        return recorder.graph


def image_in(inputs: object) -> Tensor:
    for _, tensor in tensors_in(inputs):
        if tensor.ndim in (4, 5):
            return tensor
    raise InputError("The model's inputs must hold an image: N x C x H x W, or N x C x D x H x W.")
