"""Handing the shape prior to the blocks that ask for it."""

import inspect
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from fambench.errors import InputError

PriorResize = Literal["area", "bilinear"]


def takes_prior(block: nn.Module) -> bool:
    return "prior" in inspect.signature(block.forward).parameters


def call_block(block: nn.Module, features: Tensor, prior: Tensor | None) -> Tensor:
    """Call a block; `prior` is None for one that does not take it."""
    return block(features) if prior is None else block(features, prior=prior)


def fit_prior(prior: Tensor, features: Tensor, resize: PriorResize = "area") -> Tensor:
    """The prior at the features' size. Area averaging keeps small lesions that bilinear skips."""
    if prior.ndim != 4 or prior.shape[1] != 1 or prior.shape[0] not in (1, features.shape[0]):
        raise InputError(
            f"The prior must be {features.shape[0]} x 1 x H x W, not {tuple(prior.shape)}."
        )
    height, width = map(int, features.shape[2:])
    prior_height, prior_width = map(int, prior.shape[2:])
    if (prior_height, prior_width) == (height, width):
        return prior
    if resize == "area" and prior_height % height == prior_width % width == 0:
        # The same windows as the adaptive form, but faster, and deterministic on CUDA.
        return F.avg_pool2d(prior, (prior_height // height, prior_width // width))
    return F.interpolate(prior, (height, width), mode=resize)
