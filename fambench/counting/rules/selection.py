"""Sorting, selection, searching and scatter."""

from typing import Any

import torch
from torch import Tensor

from fambench.counting.rules.table import Fields, rule


@rule(
    "sort topk kthvalue median nanmedian mode nonzero nonzero_static",
    "_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive",
    "bincount histc histogram _histogramdd_bin_edges _histogramdd_from_bin_cts",
    "_histogramdd_from_bin_tensors segment_reduce",
)
def one_reading(_out: Any, x: Tensor, *_: Any) -> Fields:
    """The elements read. How often they are compared depends on their values and on the device."""
    return {"reduced": x.numel()}


@rule("isin")
def membership(_out: Tensor, elements: Any, allowed: Any, *_: Any) -> Fields:
    return {"reduced": sum(x.numel() if isinstance(x, Tensor) else 1 for x in (elements, allowed))}


@rule("searchsorted")
def binary_search(out: Tensor, boundaries: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel() * boundaries.shape[-1].bit_length()}


@rule("bucketize")
def bucketize(out: Tensor, _x: Any, boundaries: Tensor, *_: Any) -> Fields:
    return binary_search(out, boundaries)


@rule("scatter_add scatter_reduce")
def combining_scatter(_out: Tensor, _x: Any, _dim: int, index: Tensor, *_: Any) -> Fields:
    """One for each value that is combined with what was there."""
    return {"elementwise": index.numel()}


@rule("scatter")
def scatter(out: Tensor, x: Any, dim: int, index: Tensor, _src: Any, reduce: Any = None) -> Fields:
    return {} if reduce is None else combining_scatter(out, x, dim, index)


@rule("index_add index_reduce")
def combining_slices(_out: Any, _x: Any, _dim: int, _index: Any, source: Tensor, *_: Any) -> Fields:
    return {"elementwise": source.numel()}


@rule("index_put _index_put_impl _unsafe_index_put")
def index_put(_out: Any, x: Tensor, indices: Any, _values: Any, adds: bool, *_: Any) -> Fields:
    return {"elementwise": torch.ops.aten.index(x, indices).numel()} if adds else {}


@rule("col2im unfold_backward")
def overlap_and_add(_out: Tensor, patches: Tensor, *_: Any) -> Fields:
    """`fold`, and the last step of `istft`."""
    return {"elementwise": patches.numel()}


@rule("put")
def put(_out: Tensor, _x: Any, index: Tensor, _source: Any, adds: bool) -> Fields:
    return {"elementwise": index.numel()} if adds else {}


@rule("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(_out: Tensor, table: Tensor, indices: Tensor, *rest: Any) -> Fields:
    reads, weights = indices.numel() * table.shape[1], rest[4]
    return {"reduced": reads, "elementwise": 0 if weights is None else reads}
