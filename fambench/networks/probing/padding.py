"""How to pad images of other sizes than the one that a network was built for."""

from math import ceil, log2, prod

from fambench.networks.probing.graph import Graph, Node
from fambench.networks.probing.inputs import loses_pixels, round_up, trace_at
from fambench.networks.probing.tracing import Prober

USUAL_MULTIPLE = 32


def padding_rule(prober: Prober, graph: Graph) -> tuple[int, int]:
    """The multiple that sides are padded to, and the least side."""
    stride = _stride(graph)
    if _takes_multiples_of(1, stride, prober, graph):
        return 1, 1
    is_enough = stride > USUAL_MULTIPLE and _takes_multiples_of(
        USUAL_MULTIPLE, stride, prober, graph
    )
    multiple = USUAL_MULTIPLE if is_enough else stride
    return multiple, min(2 * stride, *round_up(graph.size, multiple))


def _takes_multiples_of(multiple: int, stride: int, prober: Prober, graph: Graph) -> bool:
    """Of a side just over a multiple of the stride and one just under, one is odd at each level."""
    first, *others = round_up(graph.size, stride)
    awkward = (first + multiple, *(side + stride - multiple for side in others))
    try:
        return not loses_pixels(trace_at(prober, graph.image.shape[1], awkward))
    except Exception:
        return False


def _stride(graph: Graph) -> int:
    """What the image is divided by at its coarsest layer, as a power of two."""
    pooled: set[Node] = set()
    grids = []
    for node in graph.nodes[1:]:
        if node.is_pooled or (node.main_parent in pooled and "upsample" not in node.operator):
            pooled.add(node)
        elif node.is_layer and len(node.grid) == len(graph.size):
            grids.append(node.grid)
    coarsest = min(grids, key=prod, default=graph.size)
    ratio = max(side / cells for side, cells in zip(graph.size, coarsest, strict=True))
    return 2 ** max(0, ceil(log2(ratio)))
