"""How a network holds a map, and seeing it channels-first."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor

from fambench.attention.adapter import in_layout
from fambench.errors import InputError
from fambench.networks.probing.graph import Graph, Node
from fambench.records.base import shape_text

MAX_EXTRA_TOKENS = 8
MAX_STRIDE = 128


@dataclass(frozen=True)
class Layout:
    """`grid` is the map's size when the image's is `image_size`."""

    kind: str
    channels: int
    grid: tuple[int, ...]
    image_size: tuple[int, ...]
    # Class and register tokens, which lead the others and belong to no pixel.
    extra_tokens: int = 0

    def as_map(self, features: Tensor, image_size: tuple[int, ...]) -> Tensor:
        if self.kind == "channels-first":
            return features
        if self.kind == "channels-last":
            return features.movedim(-1, 1)
        patches = features[:, self.extra_tokens :]
        return patches.mT.unflatten(2, self._grid_at(int(patches.shape[1]), image_size))

    def restored(self, maps: Tensor, features: Tensor) -> Tensor:
        """`maps` in the place of those that `as_map` took, fit for a `view` if they were."""
        result = in_layout(maps, self.kind)
        if self.extra_tokens:
            return torch.cat([features[:, : self.extra_tokens], result], 1)
        return result.contiguous() if features.is_contiguous() else result

    def _grid_at(self, tokens: int, image_size: tuple[int, ...]) -> tuple[int, ...]:
        if image_size == self.image_size:
            return self.grid
        for grid in grids_of(image_size):
            if prod(grid) == tokens:
                return grid
        raise InputError(
            f"{tokens} tokens make up no map of an image of {shape_text(image_size)}. Build the "
            "network for this size."
        )


def layout_of(node: Node | None, graph: Graph) -> Layout | None:
    """None for what is no map of each image, such as attention heads or windows."""
    if node is None or not node.is_float or node.shape[:1] != graph.image.shape[:1]:
        return None
    axes, size = len(node.shape), graph.size
    if axes == len(size) + 2 and node.channel_axis == 1:
        return Layout("channels-first", node.channels, node.shape[2:], size)
    if node.channel_axis != axes - 1:
        return None
    if axes == len(size) + 2:
        return Layout("channels-last", node.channels, node.shape[1:-1], size)
    if axes == 3:
        for grid in [node.grid, *(grid for grid in grids_of(size) if prod(grid) > 1)]:
            extra = node.shape[1] - prod(grid)
            if len(grid) == len(size) and 0 <= extra <= min(MAX_EXTRA_TOKENS, prod(grid) - 1):
                return Layout("tokens", node.channels, grid, size, extra)
    return None


def grids_of(size: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Strides that divide the image come first, then those that round down or up."""
    strides = range(1, MAX_STRIDE + 1)
    exact = [stride for stride in strides if not any(side % stride for side in size)]
    for stride in [*exact, *strides]:
        yield tuple(side // stride for side in size)
        yield tuple(-(-side // stride) for side in size)
