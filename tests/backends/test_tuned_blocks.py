import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fambench import CBAM, FAM, build_network, use_backend
from fambench.attention.fam import ReleasedFAM
from fambench.attention.primitives import Gate, MeanMaxPool
from fambench.backends.cpu.layer_kernels import squash
from fambench.backends.switch import ran_plain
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
@pytest.mark.parametrize("block", [*BLOCKS, ReleasedFAM, UsersBlock])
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


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("shape", [(2, 136, 31, 37), (1, 3, 181, 191), (1, 128, 83, 99)], ids=str)
@pytest.mark.parametrize("block", [CBAM, FAM])
@torch.no_grad()
def test_inference_is_one_call_and_the_same_on_any_number_of_threads(block, shape, layout):
    plain, features = block(shape[1], min_hidden=4), LAYOUTS[layout](torch.randn(shape))
    tuned, inputs = use_backend(plain, "tuned"), inputs_for(plain, features)
    alone = tuned(*inputs)
    torch.set_num_threads(2)
    assert torch.equal(tuned(*inputs), alone)
    torch.testing.assert_close(alone, plain(*inputs))
    assert alone.stride() == features.stride()
    assert ran_plain(tuned.gate)
    assert not ran_plain(tuned)


@torch.no_grad()
def test_inference_follows_a_change_of_weights_and_takes_one_prior_for_the_batch():
    plain, inputs = FAM(8, min_hidden=4), [torch.randn(2, 8, 5, 6), torch.rand(1, 1, 10, 12)]
    tuned = use_backend(plain, "tuned")
    tuned(*inputs)
    plain.load_state_dict(FAM(8, min_hidden=4).state_dict())
    torch.testing.assert_close(tuned(*inputs), plain(*inputs))


@pytest.mark.parametrize("block", [CBAM, FAM])
@torch.no_grad()
def test_inference_keeps_a_nan_to_its_sample_and_refuses_another_width(block):
    plain, features = block(8, min_hidden=4), torch.randn(2, 8, 9, 9)
    features[0, 3, 4, 4] = torch.nan
    tuned, inputs = use_backend(plain, "tuned"), inputs_for(plain, features)
    torch.testing.assert_close(tuned(*inputs), plain(*inputs), equal_nan=True)
    with pytest.raises(RuntimeError, match="shapes"):
        tuned(features[:, :7], *inputs[1:])


def test_the_sigmoid_is_as_exact_as_float32_allows():
    extremes = torch.tensor([torch.inf, -torch.inf, torch.nan, 3e38, -3e38])
    values = torch.cat([torch.linspace(-110, 110, 100_001), extremes])
    expected = values.double().sigmoid()
    squash(values.numpy(), 0.0)
    torch.testing.assert_close(values.double(), expected, rtol=3e-7, atol=1e-38, equal_nan=True)
