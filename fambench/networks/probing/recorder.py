"""Turning operators and module calls, as they run, into a graph."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from fambench.counting.shapes import ShapeMode
from fambench.networks.probing.channels import follow_channels
from fambench.networks.probing.graph import Call, Graph, Node, Path, Step

PRODUCTS = {"linear", "matmul", "mm", "addmm", "bmm", "baddbmm", "einsum"}


def tensors_in(value: object, path: Path = ()) -> Iterator[tuple[Path, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(item, (*path, key))


class Recorder(ShapeMode):
    """`enter` and `leave` are hooks for every module."""

    def __init__(self, image: Tensor) -> None:
        super().__init__()
        first = Node(0, "image", tuple(image.shape), [], channel_axis=1, channels=image.shape[1])
        self.graph = Graph(first, [first])
        self._running: list[tuple[str, int, dict[int | str, Node]]] = [("", 0, {})]
        # By tensor: its node. By storage: the nodes that lie in it, and the last that wrote to it.
        self._nodes, self._sharers, self._writers = (WeakIdKeyDictionary() for _ in range(3))
        self._remember(image, first)

    def enter(self, name: str, _module: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        arguments = {key: node for key, value in given.items() if (node := self.node_of(value))}
        self._running.append((name, len(self.graph.nodes), arguments))

    def leave(self, module: nn.Module, _args: Any, output: Any) -> None:
        name, start, arguments = self._running.pop()
        length = len(output) if type(output) is tuple and output else None
        result = self.node_of(output[0] if length else output)
        span = range(start, len(self.graph.nodes))
        no_grad = not torch.is_grad_enabled()
        self.graph.calls.append(Call(name, module, arguments, span, result, length, no_grad))

    def node_of(self, value: object) -> Node | None:
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            return None
        node, writer = self._nodes.get(value), self._writers.get(value.untyped_storage())
        if writer and (node is None or node.index < writer.index):  # written through a view
            old, node = node, self._add("written", value, [node, writer] if node else [writer])
            node.origin = old.origin if old else node
            follow_channels(node, None, value)
            self._remember(value, node)
        return node

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = func.__name__.partition(".")[0].removesuffix("_")
        # Operators that take functions, such as flex_attention, have no schema.
        is_view = getattr(func, "is_view", False)
        is_in_place = hasattr(func, "_schema") and func._schema.is_mutable
        if "dropout" in operator and operator != "native_dropout":
            return args[0]
        operands = [(tensor, self.node_of(tensor)) for _, tensor in tensors_in((args, kwargs))]
        parents = [node for _, node in operands if node]
        result = self.call(func, args, kwargs)
        if not parents:
            return result
        has_weights = any(node is None and _is_weight(tensor) for tensor, node in operands)
        is_product, is_convolution = operator in PRODUCTS, "conv" in operator
        inputs = None if has_weights else tree_map_only(Tensor, self._node_or_self, (args, kwargs))
        for position, (_, tensor) in enumerate(tensors_in(result)):
            before = self._nodes.get(tensor)
            if before and not is_in_place:
                continue  # such as `contiguous`, with nothing to do
            node = self._add(
                operator,
                tensor,
                parents,
                step=Step(func, inputs[0], inputs[1], position) if inputs else None,
                is_layer=has_weights and (is_product or is_convolution),
                is_attention="attention" in operator or (is_product and len(parents) > 1),
                passes_gradient=torch.is_grad_enabled() and operator != "detach",
            )
            follow_channels(node, args[0] if is_view else None, tensor)
            if is_in_place:
                node.origin = before.origin if before else node
                self._overwrite(tensor, node)
            self._remember(tensor, node)
        return result

    def _node_or_self(self, tensor: Tensor) -> Node | Tensor:
        return self.node_of(tensor) or tensor

    def _add(self, operator: str, tensor: Tensor, parents: list[Node], **facts: Any) -> Node:
        nodes, module = self.graph.nodes, self._running[-1][0]
        facts["is_float"] = tensor.is_floating_point()
        nodes.append(Node(len(nodes), operator, tuple(tensor.shape), parents, module, **facts))
        return nodes[-1]

    def _remember(self, tensor: Tensor, node: Node) -> None:
        self._nodes[tensor] = node
        self._sharers.setdefault(tensor.untyped_storage(), []).append(node)

    def _overwrite(self, tensor: Tensor, writer: Node) -> None:
        self._writers[tensor.untyped_storage()] = writer
        for node in self._sharers.pop(tensor.untyped_storage(), []):
            node.is_overwritten = True


def _is_weight(tensor: Tensor) -> bool:
    """A plain number reaches an operator as a tensor too."""
    return isinstance(tensor, nn.Parameter) or tensor.is_meta or tensor.numel() > 1
