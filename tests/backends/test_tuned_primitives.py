import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

from fambench import use_backend
from fambench.attention.primitives import Gate, GateInTurn, MeanMaxPool
from fambench.backends.cpu import pages, passes
from fambench.backends.cpu.tiles import grid_of
from fambench.backends.switch import is_plain
from tests.backends.agreement import (
    LAYOUTS,
    TOLERANCE,
    assert_all_close,
    assert_tuned_matches,
    results,
)

shapes = st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 60), st.integers(1, 40))
layouts = st.sampled_from(list(LAYOUTS))
MANY_PIXELS, MANY_OF_BOTH = (2, 3, 181, 191), (1, 131, 83, 99)


class PeakGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = GateInTurn()

    def forward(self, features, channel_gate):
        return self.gate(features, channel_gate, lambda maps: maps[:, :1] + 2 * maps[:, 1:])


def uses_of(features):
    channel = features.new_empty(features.shape[:2]).uniform_(-1, 1)
    pixel = torch.rand_like(features[:, :1])
    return [
        (MeanMaxPool(), [features]),
        (Gate(), [features, channel]),
        (Gate(), [features, channel, pixel]),
        (PeakGate(), [features, channel]),
    ]


@pytest.fixture(autouse=True)
def _kernels_at_every_size(monkeypatch):
    monkeypatch.setattr(passes, "one_gate_pays", lambda _: True)


def test_the_large_examples_are_cut_both_ways():
    assert min(grid_of(131, 83 * 99)[:2]) > 1
    assert grid_of(3, 181 * 191)[1] > 1
    assert grid_of(181 * 191, 3)[0] > 1


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("values", [torch.clone, torch.round, lambda x: -x.abs() - 1])
@given(shape=shapes, layout=layouts, gradient_layout=layouts)
@example(shape=(1, 1, 1, 1), layout="contiguous", gradient_layout="contiguous")
@example(shape=MANY_PIXELS, layout="contiguous", gradient_layout="contiguous")
@example(shape=MANY_PIXELS, layout="channels_last", gradient_layout="contiguous")
@example(shape=MANY_OF_BOTH, layout="contiguous", gradient_layout="channels_last")
@example(shape=MANY_OF_BOTH, layout="channels_last", gradient_layout="channels_last")
def test_pools_and_gates_match_plain(dtype, values, shape, layout, gradient_layout):
    """Rounded values tie for the maximum. Negative ones show padding that leaks into it."""
    torch.manual_seed(0)
    features = LAYOUTS[layout](values(torch.randn(shape, dtype=dtype)))
    for module, inputs in uses_of(features):
        assert_tuned_matches(module, inputs, gradient_layout)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(2, 19, 5, 7), MANY_OF_BOTH])
@pytest.mark.parametrize("odd", ["nan", "inf", "-inf", "inf -inf", "inf nan", "nan inf"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_and_infinity_go_where_they_do_in_plain(layout, shape, odd, dtype):
    features = torch.randn(shape, dtype=dtype)
    for place, value in zip((0, -1), map(float, odd.split()), strict=False):
        features[0, 1, place, place] = features[0, place, 2, 3] = value
    for module, inputs in uses_of(LAYOUTS[layout](features)):
        assert_tuned_matches(module, inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(shape=shapes, layout=layouts, maps=st.integers(1, 2), bias=st.booleans())
@example(shape=(1, 1, 1, 1), layout="contiguous", maps=1, bias=True)
@example(shape=(2, 1, 149, 53), layout="contiguous", maps=2, bias=True)
def test_map_convolution_matches_plain(dtype, shape, layout, maps, bias):
    torch.manual_seed(0)
    conv = nn.Conv2d(maps, 1, 7, padding=3, bias=bias, dtype=dtype)
    conv.to(memory_format=torch.channels_last)
    features = torch.randn(shape[0], maps, *shape[2:], dtype=dtype)
    assert_tuned_matches(conv, [LAYOUTS[layout](features)], layout)


@pytest.mark.parametrize("odd", [torch.nan, torch.inf])
def test_map_convolution_spreads_nan_and_infinity_as_plain_does(odd):
    conv, maps = nn.Conv2d(1, 1, 7, padding=3), torch.randn(1, 1, 30, 21)
    maps[0, 0, 0, 20] = maps[0, 0, 15, 10] = odd
    assert_all_close([use_backend(conv, "tuned")(maps)], [conv(maps)], 1e-5)


@pytest.mark.parametrize(
    "options", [{"stride": 2}, {"dilation": 2}, {"padding": 2}, {"padding_mode": "reflect"}]
)
def test_other_convolutions_stay_as_they_are(options):
    conv = nn.Conv2d(1, 1, 7, **{"padding": 3, **options})
    assert is_plain(use_backend(conv, "tuned"))


@pytest.mark.parametrize(
    ("channel", "pixel"),
    [((1, 4), (2, 1, 5, 6)), ((2, 4), (1, 1, 5, 6)), ((2, 1), (5, 6)), ((2, 4), (2, 4, 5, 6))],
)
def test_gates_broadcast_as_in_plain(channel, pixel):
    assert_tuned_matches(Gate(), [torch.randn(2, 4, 5, 6), torch.rand(channel), torch.rand(pixel)])


def test_a_gate_of_the_wrong_size_is_refused():
    with pytest.raises(RuntimeError, match="size"):
        use_backend(Gate(), "tuned")(torch.ones(2, 4, 5, 6), torch.ones(2, 3))


def test_every_bfloat16_value_is_rounded_as_torch_rounds_it():
    features = torch.arange(1 << 16).to(torch.uint16).view(torch.bfloat16).repeat(1, 5, 1, 1)
    inputs = features, torch.tensor([[1, 1.5, -0.3, 1.0078125, 3e30]]).bfloat16()
    ours, theirs = use_backend(Gate(), "tuned")(*inputs), Gate()(*inputs)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_streamed_results_on_huge_pages_match_plain(dtype):
    length = pages.FRESH_BYTES // (7 * dtype.itemsize) + 3  # not every row is aligned
    inputs = torch.randn(1, 7, 1, length, dtype=dtype), torch.rand(1, 7, dtype=dtype)
    assert torch.equal(use_backend(Gate(), "tuned")(*inputs), Gate()(*inputs))


def test_results_repeat_exactly_on_any_number_of_threads():
    features = torch.randn(MANY_OF_BOTH).round()
    uses = [use for layout in list(LAYOUTS.values())[:2] for use in uses_of(layout(features))]
    uses.append((nn.Conv2d(2, 1, 7, padding=3), [torch.randn(2, 2, 149, 153)]))
    runs = []
    for threads in 1, 2, 3:
        torch.set_num_threads(threads)
        runs.append([y for module, x in uses for y in results(use_backend(module, "tuned"), x)])
        assert torch.get_num_threads() == threads
    assert all(torch.equal(a, b) for run in runs[1:] for a, b in zip(runs[0], run, strict=True))
