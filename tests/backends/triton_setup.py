"""What the tests of the Triton kernels share, with a GPU and without one."""

from functools import partial

import torch
from torch import nn

from fambench import CBAM, FAM, SE
from fambench.attention.fam import ReleasedFAM
from fambench.attention.gates import MeanMaxGate
from fambench.attention.primitives import Gate, GateInTurn, MeanMaxPool


class OverPrimitives(nn.Module):
    """Uses every primitive, with and without its optional parts."""

    def __init__(self, channels, min_hidden):
        super().__init__()
        self.pool, self.channel = MeanMaxPool(), MeanMaxGate(channels, 16, min_hidden)
        self.gate, self.in_turn = Gate(), GateInTurn()
        self.of_prior = nn.Conv2d(1, 1, 7, padding="same", bias=False)
        self.of_maps = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features, prior):
        mean, maximum = self.pool(features)
        first = self.gate(features, (maximum - mean).tanh(), self.of_prior(prior))
        second = self.in_turn(features, self.channel(features), self.of_maps)
        return first.add_(second) + self.gate(features, mean)


BLOCKS = [SE, CBAM, FAM, ReleasedFAM, OverPrimitives]


def record_operators(monkeypatch):
    """A list that receives the name of each sequence of launches as it runs forward."""
    from fambench.backends.cuda import forms  # noqa: F401
    from fambench.backends.cuda.operators import OPERATORS

    def noting(name, forward, *arguments):
        names.append(name)
        forward(*arguments)

    names = []
    for name, operator in OPERATORS.items():
        monkeypatch.setattr(operator, "forward", partial(noting, name, operator.forward))
    return names


def treat_the_cpu_as_a_gpu(monkeypatch):
    """CPU tensors then take the CUDA forms, as if they were on an H100's side stream."""
    from fambench.backends.cuda import forms, limits  # noqa: F401
    from fambench.backends.devices import FORMS, PASSES

    for by_device in (*FORMS.values(), PASSES):
        monkeypatch.setitem(by_device, "cpu", by_device["cuda"])
    monkeypatch.setattr(limits, "_capability", lambda _: (9, 0))
    monkeypatch.setattr(limits, "_is_on_side_stream", lambda _: True)


def features_with_ties(shape, dtype, layout, device):
    """Zeros tie, as after a real ReLU: one channel and one pixel have nothing else."""
    features = torch.randn(shape).relu()
    if min(shape[1], shape[2] * shape[3]) > 1:
        features[:, 0] = features[:, :, 0, 0] = 0
    return features.to(device, dtype).contiguous(memory_format=layout)
