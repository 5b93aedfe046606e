"""Counts against hand counts, and the same mathematics in different spellings."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fambench import CBAM, FAM, SE, count_ops, use_backend
from fambench.records.counts import Cost
from tests.counting.calls import sizes, totals


@pytest.mark.parametrize(
    ("block", "categories"),
    [
        (SE, (0, 64, 7_844_864, 1, 64)),
        (CBAM, (96_099_584, 128, 31_379_456, 2, 1_961_280)),
        (FAM, (96_099_584, 128, 15_689_728, 490_306, 1_961_280)),
    ],
)
def test_table_2_by_the_papers_formulas(block, categories):
    inputs = [torch.empty(1, channels, 652, 752) for channels in (16, 1)][: 1 + (block is FAM)]
    c = count_ops(block(16), *inputs)
    assert (
        c.conv_flops,
        c.linear_flops,
        c.pooling_flops,
        c.relu_flops,
        c.sigmoid_flops,
    ) == categories
    assert c.paper_flops == {SE: 7_844_993, CBAM: 129_440_450, FAM: 114_241_026}[block]


@given(sizes, st.integers(16, 70), sizes, sizes)
def test_se_by_hand(n, c, h, w):
    hidden, whole = c // 16, n * c * h * w
    moved = (
        (whole + n * c)
        + 2 * (n * c + c * hidden + n * hidden)
        + 2 * n * hidden
        + 2 * n * c
        + (2 * whole + n * c)
    )
    expected = (2 * n * c * hidden, n * hidden + n * c + whole, whole, 4 * moved)
    assert totals(SE(c), torch.rand(n, c, h, w))[:4] == expected


@given(
    sizes, sizes, sizes, st.integers(1, 3), st.integers(1, 4), st.integers(1, 2), st.integers(1, 2)
)
def test_convolutions_by_hand(inputs, outputs, side, groups, kernel, stride, dilation):
    x, sides = torch.rand(2, inputs * groups, side + 8, side + 9), (side + 8, side + 9)
    shape = inputs * groups, outputs * groups, kernel, stride
    per_position = 2 * groups * inputs * outputs * kernel**2
    height, width = ((s - dilation * (kernel - 1) - 1) // stride + 1 for s in sides)
    conv = nn.Conv2d(*shape, dilation=dilation, groups=groups)
    assert totals(conv, x)[:2] == (
        per_position * height * width,
        2 * outputs * groups * height * width,
    )
    transposed = nn.ConvTranspose2d(*shape, dilation=dilation, groups=groups)
    assert totals(transposed, x)[0] == per_position * sides[0] * sides[1]
    same = nn.Conv2d(*shape[:3], padding="same", dilation=dilation, groups=groups)
    assert totals(same, x)[0] == per_position * sides[0] * sides[1]


SPELLINGS = {
    "mean": [
        lambda x: x.mean((2, 3)),
        nn.AdaptiveAvgPool2d(1),
        lambda x: x.flatten(2).mean(-1),
        lambda x: F.avg_pool2d(x, x.shape[2:]),
    ],
    "max": [
        lambda x: x.amax((2, 3)),
        nn.AdaptiveMaxPool2d(1),
        lambda x: x.flatten(2).max(2).values,
        lambda x: F.max_pool2d(x, x.shape[2:]),
    ],
    "row mean": [lambda x: x.mean(3), nn.AdaptiveAvgPool2d((None, 1))],
    "relu": [nn.ReLU(), nn.ReLU(inplace=True), F.relu, torch.Tensor.relu],
    "sigmoid": [
        nn.Sigmoid(),
        torch.sigmoid,
        torch.Tensor.sigmoid_,
        lambda x: torch.sigmoid(x, out=torch.empty_like(x)),
    ],
    "gating": [
        lambda x: x * x[:, :1],
        lambda x: x * x[:, :1].expand_as(x),
        lambda x: torch.einsum("nchw,nhw->nchw", x, x[:, 0]),
    ],
    "gelu": [nn.GELU(), torch.ops.aten.gelu_, lambda x: torch.ops.aten.gelu(x, out=x.new_empty(0))],
    "softmax": [nn.Softmax(1), nn.Softmax2d(), lambda x: x.softmax(1)],
}


@pytest.mark.parametrize("name", SPELLINGS)
@given(sizes, sizes, sizes, sizes)
def test_spellings_agree(name, n, c, h, w):
    assert len({totals(spelling, torch.rand(n, c, h, w)) for spelling in SPELLINGS[name]}) == 1


@given(sizes, sizes, sizes, sizes, st.booleans())
def test_linear_and_1x1_convolution_agree(n, c, out, side, bias):
    linear, conv = nn.Linear(c, out, bias), nn.Conv2d(c, out, 1, bias=bias)
    assert totals(linear, torch.rand(n, side, side, c)) == totals(
        conv, torch.rand(n, c, side, side)
    )
    pooled = count_ops(conv, torch.rand(n, c, 1, 1))
    assert (pooled.conv_flops, pooled.linear_flops) == (0, 2 * n * c * out)


@given(sizes, sizes, sizes, sizes)
def test_matrix_products_agree(b, i, j, k):
    spellings = [
        torch.matmul,
        torch.bmm,
        lambda x, y: x @ y,
        lambda x, y: torch.einsum("bij,bjk->bik", x, y),
    ]
    found = {totals(spelling, torch.rand(b, i, j), torch.rand(b, j, k)) for spelling in spellings}
    assert found == {(b * i * j * k, 0, 0, 4 * b * (i * j + j * k + i * k), 2 * b * i * j * k)}


@given(sizes, sizes, sizes)
def test_fused_and_written_out_attention_agree(heads, tokens, depth):
    q, k, v = torch.rand(3, 2, heads, tokens, depth)
    written = totals(lambda q, k, v: (q @ k.mT / depth**0.5).softmax(-1) @ v, q, k, v)
    assert totals(F.scaled_dot_product_attention, q, k, v) == written
    assert written[0] == 2 * 2 * heads * tokens * tokens * depth


def test_a_transformer_layer_is_counted_in_its_parts():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    assert (
        totals(layer, torch.rand(1, 10, 16))[0]
        == 10 * (4 * 16 * 16 + 2 * 16 * 32) + 2 * 10 * 10 * 16
    )


def test_a_shared_module_is_charged_for_each_call_and_owns_its_weights_once():
    linear = nn.Linear(5, 5, bias=False)
    counts = count_ops(nn.Sequential(linear, linear), torch.rand(1, 5))
    assert (counts.params, counts.macs, list(counts.by_module)) == (25, 50, ["0"])


def test_rows_sum_to_the_total_on_every_backend():
    block, inputs = FAM(32), (torch.rand(2, 32, 40, 40), torch.rand(2, 1, 80, 80))
    counts = count_ops(block, *inputs)
    total = Cost.sum([counts])
    assert Cost.sum(counts.by_module.values()) == Cost.sum(counts.by_operator.values()) == total
    assert count_ops(use_backend(block, "tuned"), *inputs) == counts
