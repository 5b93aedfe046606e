"""Distances, as they are written out: the differences, and then their norm."""

from typing import Any

import torch
from torch import Tensor

from fambench.counting.rules.table import Fields, rule


@rule("cdist _cdist_forward _euclidean_dist pdist _pdist_forward")
def between_pairs(out: Tensor, points: Tensor, *_: Any) -> Fields:
    """The same for many points, for which torch may take a matrix product instead."""
    differences = out.numel() * points.shape[-1]
    return {"elementwise": differences, "reduced": differences}


@rule("dist")
def between_tensors(_out: Tensor, left: Tensor, right: Tensor, *_: Any) -> Fields:
    differences = torch.broadcast_tensors(left, right)[0].numel()
    return {"elementwise": differences, "reduced": differences}
