"""The CUDA forms against the plain blocks in float64.

These run on a GPU. `test_triton_without_gpu.py` also runs them in Triton's interpreter.
"""

import os
from copy import deepcopy

import pytest
import torch
from torch import nn

from fambench import CBAM, FAM, SE, use_backend
from fambench.attention.fam import ReleasedFAM
from fambench.attention.primitives import MeanMaxPool
from fambench.backends.switch import ran_plain
from tests.backends.agreement import inputs_for, results
from tests.backends.triton_setup import (
    BLOCKS,
    OverPrimitives,
    features_with_ties,
    record_operators,
    treat_the_cpu_as_a_gpu,
)

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
pytestmark = [] if INTERPRETED else [pytest.mark.cuda]

CONTIGUOUS, CHANNELS_LAST = torch.contiguous_format, torch.channels_last
# Of a result's norm. The interpreter rounds to bfloat16 towards zero, which doubles that error.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}
SMALL, MANY_CHANNELS, MANY_PIXELS = (2, 5, 6, 7), (1, 67, 9, 8), (1, 9, 19, 29)
if INTERPRETED:  # it is slow, and the blocks share their kernels
    CASES = [
        *((block, SMALL, torch.float32, CONTIGUOUS) for block in BLOCKS),
        *((block, MANY_CHANNELS, torch.float32, CHANNELS_LAST) for block in (CBAM, FAM)),
        (SE, SMALL, torch.float16, CHANNELS_LAST),
        (CBAM, SMALL, torch.bfloat16, CONTIGUOUS),
        (FAM, MANY_PIXELS, torch.bfloat16, CONTIGUOUS),
        (ReleasedFAM, (1, 1, 1, 1), torch.float16, CONTIGUOUS),
        (OverPrimitives, (1, 18, 3, 5), torch.bfloat16, CHANNELS_LAST),
    ]
else:
    CASES = [
        (block, *case)
        for block in BLOCKS
        for case in [
            (SMALL, torch.float32, CONTIGUOUS),
            (MANY_CHANNELS, torch.float32, CHANNELS_LAST),
            (MANY_CHANNELS, torch.float16, CONTIGUOUS),
            (MANY_PIXELS, torch.bfloat16, CHANNELS_LAST),
            ((3, 80, 101, 67), torch.float32, CONTIGUOUS),
        ]
    ]
OPERATORS = {
    SE: {"se"},
    CBAM: {"cbam"},
    FAM: {"fam"},
    ReleasedFAM: {"released_fam"},
    OverPrimitives: {"pool_pixels", "pool_channels", "apply_gates", "convolve"},
}


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    pytest.importorskip("triton")
    if INTERPRETED:
        treat_the_cpu_as_a_gpu(monkeypatch)
        yield record_operators(monkeypatch)
    else:
        with torch.cuda.stream(torch.cuda.Stream()):
            yield record_operators(monkeypatch)


def example(block, shape=SMALL, dtype=torch.float32, layout=CONTIGUOUS):
    plain = block(shape[1], min_hidden=4).to(DEVICE, dtype, memory_format=layout)
    return plain, inputs_for(plain, features_with_ties(shape, dtype, layout, DEVICE))


def assert_matches_float64(actual, plain, inputs, dtype=torch.float32):
    expected = results(deepcopy(plain).double(), [tensor.double() for tensor in inputs])
    for ours, exact in zip(actual, expected, strict=True):
        assert ours.shape == exact.shape
        assert (ours - exact).norm() <= TOLERANCE[dtype] * exact.norm().clamp_min(1)


@pytest.mark.parametrize(("block", "shape", "dtype", "layout"), CASES, ids=str)
def test_results_and_gradients(launched, block, shape, dtype, layout):
    plain, inputs = example(block, shape, dtype, layout)
    actual = results(use_backend(plain, "tuned"), inputs)
    assert set(launched) == OPERATORS[block]
    assert all(result.dtype == dtype for result in actual)
    assert actual[0].is_contiguous(memory_format=layout)
    assert_matches_float64(actual, plain, inputs, dtype)


@pytest.mark.parametrize("block", [CBAM, FAM])
def test_programs_that_each_sum_several_tiles(monkeypatch, block):
    from fambench.backends.cuda import launches, tiles

    monkeypatch.setattr(tiles, "_tiling", tiles._tiling.__wrapped__)
    for module in tiles, launches:
        monkeypatch.setattr(module, "PROGRAMS", 4)
        monkeypatch.setattr(module, "TILE_ELEMENTS", 16)
    plain, inputs = example(block, (1, 19, 7, 9))
    assert_matches_float64(results(use_backend(plain, "tuned"), inputs), plain, inputs)


@pytest.mark.parametrize(
    ("block", "dtype"),
    [(SE, torch.float32), (FAM, torch.float16), (OverPrimitives, torch.float16)],
)
def test_autocast(launched, block, dtype):
    plain, (features, *prior) = example(block)
    inputs = [features.to(dtype), *prior]
    with torch.autocast(DEVICE, torch.float16, cache_enabled=False):
        actual, theirs = results(use_backend(plain, "tuned"), inputs), results(plain, inputs)
    assert set(launched) == OPERATORS[block]
    assert [result.dtype for result in actual] == [result.dtype for result in theirs]
    assert_matches_float64(actual, plain, inputs, torch.float16)


def test_sliced_features_and_one_larger_prior_for_the_batch(launched):
    plain, (features, _) = example(FAM)
    inputs = [features[..., ::2], torch.rand(1, 1, 12, 8, device=DEVICE)]
    assert_matches_float64(results(use_backend(plain, "tuned"), inputs), plain, inputs)
    assert set(launched) == {"fam"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from NumPy, in the interpreter
@pytest.mark.parametrize("odd", [(torch.nan, 1), (torch.inf, -torch.inf)])
def test_nan_and_infinity_go_where_they_do_in_plain(odd):
    features = torch.randn(SMALL, device=DEVICE)
    features[0, 1, 2, 3], features[0, 1, 4, 4] = odd
    for plain in MeanMaxPool(), SE(5).to(DEVICE), CBAM(5).to(DEVICE):
        ours = use_backend(plain, "tuned")(features)
        torch.testing.assert_close(ours, plain(features), equal_nan=True)


@pytest.mark.parametrize("block", [FAM, OverPrimitives])
def test_compiles_as_one_graph(launched, block):
    torch.compiler.reset()
    plain, inputs = example(block, (1, 5, 6, 7), layout=CHANNELS_LAST)
    compiler = "aot_eager" if INTERPRETED else "inductor"
    compiled = torch.compile(use_backend(plain, "tuned"), fullgraph=True, backend=compiler)
    assert_matches_float64(results(compiled, inputs), plain, inputs)
    assert set(launched) == OPERATORS[block]


def test_the_fake_kernels_describe_the_real_ones():
    from fambench.backends.cuda.operators import _forward_op

    plain, (features,) = example(CBAM, (1, 3, 4, 4), torch.float16, CHANNELS_LAST)
    inputs = [features, *(weight.detach().contiguous() for weight in plain.parameters())]
    _, *kept = _forward_op("cbam", inputs)
    checks = ("test_schema", "test_faketensor")
    torch.library.opcheck(_forward_op, ("cbam", inputs), test_utils=checks)
    arguments = "cbam", features.clone(), [True] * len(inputs), [*inputs, *kept]
    torch.library.opcheck(torch.ops.fambench.backward.default, arguments, test_utils=checks)


def test_a_hooked_block_takes_the_primitives_kernels(launched):
    plain, inputs = example(FAM)
    tuned, maps = use_backend(plain, "tuned"), []
    tuned.spatial.register_forward_hook(lambda _, __, out: maps.append(out))
    torch.testing.assert_close(tuned(*inputs), plain(*inputs))
    torch.testing.assert_close(maps, [plain.spatial(inputs[1])])
    assert set(launched) == {"pool_pixels", "convolve", "apply_gates"}


def test_eager_launches_are_left_to_torch_unless_the_block_is_large(monkeypatch):
    from fambench.backends.cuda import limits

    monkeypatch.setattr(limits, "_is_on_side_stream", lambda _: False)
    for block, gives_way in (SE, True), (OverPrimitives, True), (CBAM, False), (FAM, False):
        plain, inputs = example(block)
        tuned = use_backend(plain, "tuned")
        tuned(*inputs)
        assert ran_plain(tuned) == gives_way
    assert limits.launches_are_hidden(torch.empty(1, 64, 1024, 1024, device="meta"))


@pytest.mark.parametrize("block", BLOCKS)
def test_float64_is_left_to_torch(launched, block):
    plain, inputs = example(block, dtype=torch.float64)
    assert torch.equal(use_backend(plain, "tuned")(*inputs), plain(*inputs))
    assert not launched


@pytest.mark.parametrize(
    ("shape", "fits"),
    [
        ((4, 1023, 1024, 2048), True),
        ((1, 1024, 1024, 2048), False),
        ((65_535, 2, 2, 2), True),
        ((65_536, 2, 2, 2), False),
        ((0, 2, 2, 2), False),
    ],
)
def test_the_limits_of_offsets_and_grids(shape, fits):
    from fambench.backends.cuda.limits import fits_kernels

    assert fits_kernels(torch.zeros((), device=DEVICE).expand(shape)) == fits


def test_features_of_another_width_are_refused():
    with pytest.raises(RuntimeError, match="shapes"):
        use_backend(CBAM(8).to(DEVICE), "tuned")(torch.ones(SMALL, device=DEVICE))


@pytest.mark.cuda
@pytest.mark.parametrize("block", BLOCKS)
def test_a_graph_replays_both_passes_on_new_values(launched, block):
    from fambench.backends.cuda.graphs import as_graph

    plain, inputs = example(block, MANY_CHANNELS)
    tuned, incoming = use_backend(plain, "tuned"), torch.randn_like(inputs[0])
    leaves = [inputs[0].requires_grad_(), *plain.parameters()]

    def gradients():
        return torch.autograd.grad(tuned(*inputs), leaves, incoming)

    replay = as_graph(gradients, inputs[0].device)
    inputs[0].detach().normal_()
    torch.testing.assert_close(replay(), gradients())
    assert set(launched) == OPERATORS[block]


@pytest.mark.cuda
def test_the_default_stream_counts_as_eager(launched):
    conv, maps = nn.Conv2d(1, 1, 7, padding=3).cuda(), torch.rand(1, 1, 9, 9, device="cuda")
    with torch.cuda.stream(torch.cuda.default_stream()):
        use_backend(conv, "tuned")(maps)
    assert not launched
