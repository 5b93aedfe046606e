import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fambench import build_network, use_backend
from fambench.attention.primitives import Gate, MeanMaxPool
from tests.backends.agreement import (
    BLOCKS,
    LAYOUTS,
    TOLERANCE,
    assert_all_close,
    assert_tuned_matches,
    inputs_for,
    results,
)

shapes = st.tuples(st.integers(1, 3), st.integers(1, 36), st.integers(1, 20), st.integers(1, 20))


class UsersBlock(nn.Module):
    def __init__(self, channels, min_hidden):
        super().__init__()
        self.pool, self.gate = MeanMaxPool(), Gate()
        self.mix, self.conv = nn.Linear(channels, channels), nn.Conv2d(1, 1, 7, padding="same")

    def forward(self, features, prior):
        mean, maximum = self.pool(features)
        return self.gate(features, self.mix(maximum - mean).tanh(), self.conv(prior)).relu_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("block", [*BLOCKS, UsersBlock])
@given(shape=shapes, layout=st.sampled_from(list(LAYOUTS)))
def test_blocks_match_plain(block, dtype, shape, layout):
    torch.manual_seed(0)
    plain = block(shape[1], min_hidden=4).to(dtype)
    features = LAYOUTS[layout](torch.randn(shape, dtype=dtype).relu())
    assert_tuned_matches(plain, inputs_for(plain, features), layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("block", BLOCKS)
def test_bfloat16_matches_plain(block, layout):
    plain = block(12, min_hidden=4).to(torch.bfloat16)
    features = LAYOUTS[layout](torch.randn(2, 12, 9, 11, dtype=torch.bfloat16))
    assert_tuned_matches(plain, inputs_for(plain, features))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("block", BLOCKS)
def test_autocast_matches_plain(block, dtype):
    plain = block(12, min_hidden=4)
    inputs = inputs_for(plain, torch.randn(2, 12, 9, 11, dtype=dtype))
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        actual, expected = (results(form, inputs) for form in (use_backend(plain, "tuned"), plain))
    assert_all_close(actual, expected, TOLERANCE[torch.bfloat16])


@pytest.mark.parametrize("block", BLOCKS)
def test_nan_spoils_its_own_sample_only(block):
    plain, features = block(8, min_hidden=4), torch.randn(2, 8, 9, 9)
    features[0, 3, 4, 4] = torch.nan
    inputs = inputs_for(plain, features)
    out = use_backend(plain, "tuned")(*inputs)
    assert out[0].isnan().all()
    assert_all_close([out[1]], [plain(*inputs)[1]], 1e-5)


@pytest.mark.parametrize("attention", ["cbam", "fam"])
def test_a_whole_network_matches_plain(attention):
    plain = build_network("unet", attention, width=0.125).to(torch.float64)
    image, prior = torch.rand(2, 2, 1, 32, 48, dtype=torch.float64)
    assert_tuned_matches(plain, [image, prior] if attention == "fam" else [image])
