"""Counting a function as if it were a module."""

from hypothesis import strategies as st
from torch import nn

from fambench import count_ops

sizes = st.integers(2, 9)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def counted(work, *inputs):
    counts = count_ops(work if isinstance(work, nn.Module) else Function(work), *inputs)
    assert counts.unknown == {}
    return counts


def arithmetic(work, *inputs):
    counts = counted(work, *inputs)
    return counts.macs, counts.elementwise, counts.reduced


def totals(work, *inputs):
    counts = counted(work, *inputs)
    return counts.macs, counts.elementwise, counts.reduced, counts.bytes_moved, counts.paper_flops
