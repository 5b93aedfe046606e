"""Whether a block needs a copy of its input or output. Copies take time, so only such get one."""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import nn

from fambench.attention.prior_input import call_block, takes_prior

SMALL_SIDE = 4


@dataclass(frozen=True)
class Habits:
    # It calls `view`, which a map taken out of tokens may refuse.
    needs_contiguous: bool
    # Its backward pass reads its output, as a final ReLU's does. The network must not overwrite it.
    keeps_output: bool


def habits_of(block: nn.Module, channels: int, spatial_dims: int) -> Habits:
    """A block that cannot be tried on a small map gets both copies."""
    kept: list[torch.UntypedStorage] = []

    def note(tensor: torch.Tensor) -> None:
        kept.append(tensor.untyped_storage())

    try:
        with (
            torch.random.fork_rng([]),
            torch.enable_grad(),
            torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)),
        ):
            features = torch.rand(2, *[SMALL_SIDE] * spatial_dims, channels, requires_grad=True)
            features = features.movedim(-1, 1)
            prior = torch.rand_like(features[:, :1]) if takes_prior(block) else None
            output = call_block(deepcopy(block), features, prior)
    except Exception:
        return Habits(needs_contiguous=True, keeps_output=True)
    storage = output.untyped_storage()
    return Habits(needs_contiguous=False, keeps_output=any(storage is each for each in kept))
