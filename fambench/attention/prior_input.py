"""Handing a block its side inputs: the prior, and a skip gate's gating signal."""

import inspect
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fambench.attention.adapter import Adapter
from fambench.attention.attention_gate import AttentionGate
from fambench.attention.dimensions import SIDES, resize_like
from fambench.errors import InputError
from fambench.records.base import Shape

PriorResize = Literal["area", "bilinear"]
AVERAGE_POOL = {2: F.avg_pool2d, 3: F.avg_pool3d}


def takes_prior(block: nn.Module) -> bool:
    if isinstance(block, Adapter):
        return block.convention.prior is not None
    return "prior" in inspect.signature(block.forward).parameters


def takes_gating(block: nn.Module) -> bool:
    if isinstance(block, Adapter):
        return block.convention.gating is not None
    return isinstance(block, AttentionGate)


def call_block(
    block: nn.Module, features: Tensor, prior: Tensor | None, gating: Tensor | None = None
) -> Tensor:
    """Call a block on a channels-first map. A side input that it does not take is None."""
    side_inputs = {"prior": prior, "gating": gating}
    return block(features, **{name: x for name, x in side_inputs.items() if x is not None})


def fit_prior(prior: Tensor, features: Tensor, resize: PriorResize = "area") -> Tensor:
    """The prior at the features' size. Area averaging keeps small regions that bilinear skips."""
    batch, dims = features.shape[0], features.ndim - 2
    if prior.ndim != features.ndim or prior.shape[1] != 1 or prior.shape[0] not in (1, batch):
        raise InputError(
            f"The prior must be {batch} x 1 x {SIDES[dims]}, not {tuple(prior.shape)}."
        )
    size, prior_size = ([int(side) for side in maps.shape[2:]] for maps in (features, prior))
    if prior_size == size:
        return prior
    if resize == "bilinear":
        return resize_like(prior, features)
    sides = list(zip(prior_size, size, strict=True))
    if any(before % after for before, after in sides):
        return F.interpolate(prior, size, mode="area")
    # The same windows as the adaptive form, but faster, and in 2-D deterministic on CUDA.
    return AVERAGE_POOL[dims](prior, [before // after for before, after in sides])


class PriorByPosition(nn.Module):
    """Takes the prior by position, as the outside counters need, wherever the block has it."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, features: Tensor, prior: Tensor | None = None) -> Tensor:
        return call_block(self.block, features, prior)


def block_inputs(block: nn.Module, shape: Shape, device: str | torch.device) -> list[Tensor]:
    features = torch.randn(shape, device=device)
    prior = [torch.rand_like(features[:, :1])] if takes_prior(block) else []
    return [features, *prior]
