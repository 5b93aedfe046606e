"""Transforms, sampling, selection, distances, recurrence and complex numbers, by hand."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tests.counting.calls import arithmetic, counted, sizes

X = torch.rand(2, 8, 16, 16)  # 4,096 elements in 256 rows
Z = torch.complex(X, X)
TOP = X.argmax(-1, keepdim=True)
GRID = torch.rand(2, 16, 16, 2)
VOLUME, VOLUME_GRID = torch.rand(1, 2, 4, 4, 4), torch.rand(1, 3, 3, 3, 3)
ROWS = torch.tensor([0, 1, 1])


def sample(mode):
    return lambda x, grid: F.grid_sample(x, grid, mode, align_corners=False)


def shrink(size, mode):
    return lambda x: F.interpolate(x, size, mode=mode, antialias=True)


# The work, its inputs, and its MACs, element-wise operations and reduced elements.
BY_HAND = {
    "rfft2 and back": (lambda x: torch.fft.irfft2(torch.fft.rfft2(x)), [X], (0, 163_840, 0)),
    "complex fft": (torch.fft.fft, [Z], (0, 256 * 5 * 16 * 4, 0)),
    "padded fft": (lambda x: torch.fft.rfft(x, 32), [X], (0, 256 * 5 * 32 * 5 // 2, 0)),
    "3-D fft": (lambda x: torch.fft.rfftn(x, dim=(2, 3, 4)), [VOLUME], (0, 5 * 64 * 6, 0)),
    "bilinear sample": (sample("bilinear"), [X, GRID], (0, 16_384, 0)),
    "bicubic sample": (sample("bicubic"), [X, GRID], (0, 16 * 4096, 0)),
    "nearest sample": (sample("nearest"), [X, GRID], (0, 0, 0)),
    "trilinear sample": (sample("bilinear"), [VOLUME, VOLUME_GRID], (0, 8 * 2 * 27, 0)),
    "affine grid": (
        lambda theta: F.affine_grid(theta, [2, 8, 5, 7], align_corners=False),
        [torch.rand(2, 2, 3)],
        (2 * 5 * 7 * 2 * 3, 0, 0),
    ),
    "antialiased halving": (shrink(8, "bilinear"), [X], (0, 1024 * 4 * 4, 0)),
    "antialiased doubling": (shrink(32, "bicubic"), [X], (0, 16_384 * 4 * 4, 0)),
    "nearest 3-D": (nn.Upsample(scale_factor=2), [VOLUME], (0, 0, 0)),
    "reflection 3-D": (nn.ReflectionPad3d(1), [X], (0, 0, 0)),
    "replication 3-D": (nn.ReplicationPad3d(1), [X], (0, 0, 0)),
    "topk": (lambda x: x.topk(3), [X], (0, 0, 4096)),
    "sort": (torch.sort, [X], (0, 0, 4096)),
    "argsort": (torch.argsort, [X], (0, 0, 4096)),
    "median": (lambda x: x.median(1), [X], (0, 0, 4096)),
    "unique": (torch.unique, [X], (0, 0, 4096)),
    "search among 7": (torch.bucketize, [X, torch.arange(7.0)], (0, 3 * 4096, 0)),
    "scatter": (lambda x, top: x.scatter(-1, top, 1.0), [X, TOP], (0, 0, 0)),
    "scatter_add": (lambda x, top: x.scatter_add(-1, top, x), [X, TOP], (0, 256, 0)),
    "scatter by sum": (lambda x, top: x.scatter(-1, top, 1.0, reduce="add"), [X, TOP], (0, 256, 0)),
    "index_add": (lambda x, rows: x.index_add(1, rows, x[:, :3]), [X, ROWS], (0, 3 * 512, 0)),
    "index_put": (lambda x, rows: x.index_put([rows], x[0]), [X, ROWS], (0, 0, 0)),
    "adding index_put": (lambda x, rows: x.index_put([rows], x[0], True), [X, ROWS], (0, 6144, 0)),
    "fold": (nn.Fold(5, 2), [torch.rand(1, 4, 16)], (0, 64, 0)),
    "cdist": (lambda x: torch.cdist(x, x), [X], (0, 65_536, 65_536)),
    "pdist": (F.pdist, [torch.rand(5, 3)], (0, 10 * 3, 10 * 3)),
    "bilinear": (nn.Bilinear(4, 5, 6), [torch.rand(3, 4), torch.rand(3, 5)], (450, 18, 0)),
    "weight norm": (
        nn.utils.parametrizations.weight_norm(nn.Conv2d(8, 4, 3, padding=1, bias=False)),
        [X],
        (147_456, 288, 288),
    ),
    "masked_fill in place": (lambda x: x.masked_fill_(x > 0, 0), [X], (0, 2 * 4096, 0)),
    "mean of all": (lambda x: x.mean(dtype=torch.float64), [X], (0, 0, 4096)),
    "complex sum": (lambda z: (z + z).sum(), [Z], (0, 2 * 4096, 2 * 4096)),
    "complex by real": (torch.mul, [Z, X], (0, 2 * 4096, 0)),
    "complex quotient": (torch.div, [Z, Z], (0, 11 * 4096, 0)),
    "magnitude and phase": (lambda z: torch.polar(z.abs(), z.angle()), [Z], (0, 9 * 4096, 0)),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_by_hand(name):
    work, inputs, expected = BY_HAND[name]
    assert arithmetic(work, *inputs) == expected


def test_a_complex_layer_is_counted_in_real_numbers():
    layer = nn.Linear(8, 4, bias=False, dtype=torch.cfloat)
    counts = counted(layer, torch.rand(4, 8, dtype=torch.cfloat))
    assert (counts.params, counts.macs) == (64, 512)


@given(sizes, sizes, sizes)
def test_complex_products_agree_with_their_real_spelling(i, j, k):
    def in_parts(product):
        return lambda x, y: torch.complex(
            product(x.real, y.real) - product(x.imag, y.imag),
            product(x.real, y.imag) + product(x.imag, y.real),
        )

    x, y = torch.rand(i, j, dtype=torch.cfloat), torch.rand(j, k, dtype=torch.cfloat)
    assert arithmetic(torch.mul, x, x) == arithmetic(in_parts(torch.mul), x, x)
    assert counted(torch.matmul, x, y).macs == counted(in_parts(torch.matmul), x, y).macs


@given(st.integers(2, 40), st.integers(2, 40), sizes)
def test_distances_agree_with_their_spelling(rows, columns, depth):
    x, y = torch.rand(rows, depth), torch.rand(columns, depth)
    written = arithmetic(lambda x, y: (x[:, None] - y).norm(dim=-1), x, y)
    assert arithmetic(torch.cdist, x, y) == written


def test_deformable_convolution_and_roi_align():
    ops = pytest.importorskip("torchvision.ops")
    layer, offsets = ops.DeformConv2d(8, 4, 3, padding=1), torch.rand(2, 18, 16, 16)
    samples, bias_sums = 4096 * 9, 2 * 4 * 256
    assert arithmetic(layer, X, offsets) == (147_456, 4 * samples + bias_sums, 0)
    assert arithmetic(layer, X, offsets, offsets[:, :9]) == (147_456, 5 * samples + bias_sums, 0)
    samples = 3 * 8 * 5 * 5 * 2 * 2
    assert arithmetic(ops.RoIAlign(5, 1.0, 2), X, torch.zeros(3, 5)) == (0, 4 * samples, samples)


def lstm_step(cell, x, h, c):
    gates = F.linear(x, cell.weight_ih, cell.bias_ih) + F.linear(h, cell.weight_hh, cell.bias_hh)
    i, f, g, o = gates.chunk(4, -1)
    return o.sigmoid() * (f.sigmoid() * c + i.sigmoid() * g.tanh()).tanh()


def gru_step(cell, x, h, _c):
    x_r, x_z, x_n = F.linear(x, cell.weight_ih, cell.bias_ih).chunk(3, -1)
    h_r, h_z, h_n = F.linear(h, cell.weight_hh, cell.bias_hh).chunk(3, -1)
    n = (x_n + (x_r + h_r).sigmoid() * h_n).tanh()
    return n + (x_z + h_z).sigmoid() * (h - n)


def rnn_step(cell, x, h, _c):
    from_input = F.linear(x, cell.weight_ih, cell.bias_ih)
    return (from_input + F.linear(h, cell.weight_hh, cell.bias_hh)).tanh()


@pytest.mark.parametrize(
    ("layer_class", "cell_class", "step"),
    [
        (nn.LSTM, nn.LSTMCell, lstm_step),
        (nn.GRU, nn.GRUCell, gru_step),
        (nn.RNN, nn.RNNCell, rnn_step),
    ],
)
@given(sizes, sizes, sizes, sizes, st.booleans())
def test_recurrence_agrees_with_its_equations(layer_class, cell_class, step, t, n, c, h, bias):
    cell, x, state = cell_class(c, h, bias), torch.rand(t, n, c), torch.rand(n, h)
    written = cell_class(c, h, bias)
    written.forward = lambda *inputs: step(written, *inputs)
    one = counted(written, x[0], state, state)
    for counts, steps in (counted(cell, x[0]), 1), (counted(layer_class(c, h, bias=bias), x), t):
        for field in "macs", "elementwise", "paper_flops":
            assert getattr(counts, field) == steps * getattr(one, field)


def test_a_deep_projected_lstm_has_torchs_macs_and_shapes():
    with torch.device("meta"):
        layer = nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True, proj_size=4)
        x, shapes = torch.rand(2, 7, 3), []
    layer.register_forward_hook(lambda _, __, out: shapes.append([out[0].shape, out[1][1].shape]))
    with FlopCounterMode(display=False) as counter:
        layer(x)
    per_unit = 13 + 8  # with its biases
    assert arithmetic(layer, x) == (counter.get_total_flops() // 2, 2 * 7 * 4 * 5 * per_unit, 0)
    assert shapes[0] == shapes[1]


def test_a_long_sequence_is_not_stepped_through():
    counts = counted(nn.GRU(4, 4), torch.empty(10**9, 1, 4, device="meta"))
    assert counts.macs == 10**9 * 2 * 12 * 4


def test_a_packed_sequence_is_charged_for_its_real_steps():
    layer = nn.GRU(4, 4)
    for lengths in [5, 2], [5, 4]:
        packed = nn.utils.rnn.pack_padded_sequence(torch.rand(5, 2, 4), lengths)
        assert counted(layer, packed).macs == sum(lengths) * 2 * 12 * 4
