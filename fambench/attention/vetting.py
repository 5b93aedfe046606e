"""Faults of a user's module that would give wrong figures without any error."""

from collections.abc import Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from fambench.attention.prior_input import call_block, takes_prior
from fambench.errors import InputError

# Sides that differ from each other and from the usual channel counts.
SMALL_VOLUME = (6, 10, 14)


def require_registered_layers(module: nn.Module, name: str) -> None:
    for attribute in _unregistered_layers(module):
        raise InputError(
            f"{name} keeps weights in the plain container `{attribute}`, so they would count as 0 "
            "parameters and never be trained. Use nn.ModuleList, nn.ModuleDict or nn.ParameterList."
        )


def _unregistered_layers(module: nn.Module) -> Iterator[str]:
    registered = set(module.parameters())
    for path, part in module.named_modules():
        for attribute, value in vars(part).items():
            if not (isinstance(value, list | tuple | dict) and value) or attribute == "_modules":
                continue
            for leaf in tree_leaves(value):
                weights = leaf.parameters() if isinstance(leaf, nn.Module) else [leaf]
                if any(_is_trainable(weight) and weight not in registered for weight in weights):
                    yield f"{path}.{attribute}".lstrip(".")


def _is_trainable(value: object) -> bool:
    return isinstance(value, nn.Parameter) and value.requires_grad


def require_3d_form(block: nn.Module, channels: int, name: str) -> None:
    """For a block without `spatial_dims`, which may still be written for 3-D or for any map."""
    with torch.random.fork_rng([]), torch.no_grad():
        trial = deepcopy(block).eval()
        wake_silent_weights(trial)
        flat, volume = (torch.randn(2, channels, *SMALL_VOLUME[-dims:]) for dims in (2, 3))
        if _output(trial, flat) is None:
            return
        mixes = [_mixes_along(trial, volume, axis) for axis in (2, 3, 4)]
    if None in mixes or len(set(mixes)) > 1:
        fault = "fails on" if None in mixes else "looks along only some axes of"
        raise InputError(
            f"{name} is written for 2-D maps: it {fault} N x C x D x H x W. Give it a parameter "
            "`spatial_dims`, which will be 2 or 3, and build its layers from that."
        )


def wake_silent_weights(block: nn.Module) -> None:
    """Scales that start at zero would hide what the block does once trained."""
    for weight in block.parameters():
        if weight.is_floating_point() and not weight.any():
            nn.init.normal_(weight, std=0.1)


def _output(block: nn.Module, features: Tensor) -> Tensor | None:
    torch.default_generator.manual_seed(0)
    prior = torch.rand_like(features[:, :1]) if takes_prior(block) else None
    try:
        output = call_block(block, features.clone(), prior)
        return output if output.shape == features.shape else None
    except Exception:
        return None


def _mixes_along(block: nn.Module, volume: Tensor, axis: int) -> bool | None:
    """Whether one slice across the axis affects the others."""
    changed = volume.clone()
    changed.select(axis, 0).add_(5)
    before, after = _output(block, volume), _output(block, changed)
    if before is None or after is None:
        return None
    others = (axis, 1, volume.shape[axis] - 1)
    return not torch.equal(before.narrow(*others), after.narrow(*others))
