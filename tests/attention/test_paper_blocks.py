"""SE, CBAM and FAM against their equations, stated again in float64 NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate2d
from scipy.special import expit

from fambench import FAM, BlockSpec, InputError
from fambench.attention.prior_input import fit_prior


def mlp(descriptor, squeeze, expand):
    return expand @ np.maximum(0, squeeze @ descriptor)


def convolve(maps, weight, bias):
    return sum(correlate2d(m, taps, "same") for m, taps in zip(maps, weight[0], strict=True)) + bias


def channel_gate(x, squeeze, expand):
    logits = mlp(x.mean((1, 2)), squeeze, expand) + mlp(x.max((1, 2)), squeeze, expand)
    return expit(logits)[:, None, None]


def prior_gate(prior, first, first_bias, second, second_bias):
    return expit(convolve([np.maximum(0, convolve(prior, first, first_bias))], second, second_bias))


def se(x, _prior, w):
    return x * expit(mlp(x.mean((1, 2)), *w))[:, None, None]


def cbam(x, _prior, w):
    refined = x * channel_gate(x, *w[:2])
    return refined * expit(convolve([refined.mean(0), refined.max(0)], *w[2:]))


def fam(x, prior, w):
    refined = x * channel_gate(x, *w[:2])
    return refined + refined * prior_gate(prior, *w[2:])


def fam_released(x, prior, w):
    return x * (1 + channel_gate(x, *w[:2])) * (1 + prior_gate(prior, *w[2:]))


@pytest.mark.parametrize(
    ("name", "equations"),
    [("se", se), ("cbam", cbam), ("fam", fam), ("fam-released", fam_released)],
)
@given(st.integers(1, 3), st.integers(1, 70), st.integers(1, 20), st.integers(1, 20))
def test_block_follows_its_equations(name, equations, batch, channels, height, width):
    torch.manual_seed(channels)
    block = BlockSpec.parse(name).build(channels).double()
    x = torch.randn(batch, channels, height, width).double()
    prior = torch.rand(batch, 1, height, width).double()
    weights = [weight.detach().numpy() for weight in block.parameters()]
    expected = [
        equations(*sample, weights) for sample in zip(x.numpy(), prior.numpy(), strict=True)
    ]
    output = block(x, prior) if name.startswith("fam") else block(x)
    np.testing.assert_allclose(output.detach(), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "params"), [("se", 32), ("cbam", 131), ("fam", 132), ("fam-released", 132)]
)
def test_parameters_at_16_channels(name, params):
    assert sum(weight.numel() for weight in BlockSpec.parse(name).build(16).parameters()) == params


def test_area_resizing_keeps_a_small_region_that_bilinear_skips():
    prior, features = torch.zeros(1, 1, 64, 64), torch.zeros(1, 8, 2, 2)
    prior[..., :4, :4] = 1
    assert fit_prior(prior, features)[0, 0].tolist() == [[16 / 1024, 0], [0, 0]]
    assert not fit_prior(prior, features, "bilinear").any()


def test_a_prior_of_the_wrong_shape_is_named():
    with pytest.raises(InputError, match=r"2 x 1 x H x W, not \(8, 8\)"):
        FAM(4)(torch.zeros(2, 4, 8, 8), torch.zeros(8, 8))
