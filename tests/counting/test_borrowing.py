"""Counting leaves a model as it was."""

import random
import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from fambench import count_ops
from fambench.counting.footprint import footprint_of
from fambench.counting.peers import count_with_peers


class Untidy(nn.Module):
    def __init__(self, needs_values, raises):
        super().__init__()
        self.norm, self.frozen = nn.BatchNorm2d(3), nn.BatchNorm2d(3).eval()
        self.register_buffer("calls", torch.zeros(()))
        self.seen, self.lock, self.through_closure = [], threading.Lock(), lambda x: self.norm(x)
        self.needs_values, self.raises = needs_values, raises

    def forward(self, x):
        self.calls += 1
        self.seen.append(x)
        self.last = x.mul_(random.random() + np.random.rand()) + torch.rand_like(x)
        if self.needs_values:
            x.sum().item()
        if self.raises:
            raise KeyError("mine")
        return self.frozen(self.through_closure(x))


def snapshot(model, x):
    return (
        {name: (id(t), t.tolist()) for name, t in model.state_dict(keep_vars=True).items()},
        [
            (m.training, sorted(vars(m)), len(m._forward_hooks), len(m._forward_pre_hooks))
            for m in model.modules()
        ],
        (len(model.seen), x.tolist(), torch.backends.mha.get_fastpath_enabled()),
        (
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
        ),
    )


@pytest.mark.parametrize("raises", [False, True])
@pytest.mark.parametrize("needs_values", [False, True])
def test_nothing_changes(needs_values, raises):
    model, x = Untidy(needs_values, raises), torch.rand(2, 3, 4, 4)
    model.norm.register_forward_hook(lambda *_: None)
    count_with_peers(nn.ReLU(), [x], count_ops(nn.ReLU(), x))  # imports may draw random numbers
    before = snapshot(model, x)
    with pytest.raises(KeyError, match="mine") if raises else nullcontext():
        count_with_peers(model, [x], count_ops(model, x))
    assert snapshot(model, x) == before


def test_the_footprint_holds_only_what_is_alive():
    chain = nn.Sequential(*(nn.Sigmoid() for _ in range(5)))
    assert (
        footprint_of(chain, [torch.empty(10**6, 10**6, device="meta")]).peak_bytes == 2 * 4 * 10**12
    )
