"""Blocks that were written for other layouts and other inputs."""

import pytest
import torch
from monai.networks.nets.attentionunet import AttentionBlock
from torch import nn
from torch.testing import assert_close

from fambench import BlockSpec, InputError, build_network
from fambench.attention.prior_input import call_block, takes_prior

FEATURES = torch.randn(2, 4, 3, 5, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("layout", ["tokens", "channels-last"])
@pytest.mark.parametrize("dims", [2, 3])
def test_a_linear_layer_over_the_last_axis_mixes_channels(layout, dims):
    block = BlockSpec.parse({"spec": lambda c: nn.Linear(c, c), "layout": layout}).build(
        4, False, dims
    )
    features = torch.randn(2, 4, *[4] * dims)
    weight, bias = block.parameters()
    expected = torch.einsum("oc,nc...->no...", weight, features) + bias.view(4, *[1] * dims)
    assert_close(call_block(block, features, None), expected)


def test_query_key_and_value_are_all_the_features():
    block = BlockSpec.parse("torch.nn:MultiheadAttention,num_heads=2").build(4)
    tokens = FEATURES.flatten(2).mT
    expected = torch.cat([block.block(t, t, t)[0][None] for t in tokens])
    assert_close(call_block(block, FEATURES, None), expected.mT.reshape(FEATURES.shape))


def test_a_block_for_tokens_gets_the_sides_that_it_names():
    class Flip(nn.Module):
        def forward(self, x, H, W):
            return x.view(len(x), H, W, -1).flip(2).view_as(x)

    assert_close(BlockSpec.parse(Flip).build(4)(FEATURES), FEATURES.flip(3))


def test_the_prior_goes_to_the_parameter_that_is_named():
    class Masked(nn.Module):
        def forward(self, x, mask):
            return x * mask

    spec, prior = BlockSpec.parse({"spec": Masked, "prior_arg": "mask"}), torch.rand(2, 1, 3, 5)
    assert spec.takes_prior
    assert takes_prior(spec.build(4))
    assert_close(call_block(spec.build(4), FEATURES, prior), FEATURES * prior)
    with pytest.raises(InputError, match="It has: x, mask"):
        spec.with_options(prior_arg="prior").build(4)


def test_a_skip_gate_gets_its_inputs_and_channels_by_name():
    spec, gating = BlockSpec.parse(AttentionBlock), torch.randn(2, 6, 3, 5)
    block = spec.build(4, gating_channels=6).eval()
    assert_close(call_block(block, FEATURES, None, gating), block.block(g=gating, x=FEATURES))
    assert list(build_network("unet", spec, 1 / 16).sites()) == [
        f"decoder.{n}.skip" for n in range(4)
    ]


def test_a_factory_keeps_an_option_of_its_own_name():
    def factory(channels, layout="a"):
        return nn.Softmax(1) if layout == "b" else None

    assert isinstance(BlockSpec.parse({"spec": factory, "layout": "b"}).build(4), nn.Softmax)


def test_placement_is_in_the_name_and_the_fingerprint_but_not_the_factorys_options():
    specs = [BlockSpec.parse(text) for text in ("se", "se,sites=encoder", "se,replace=encoder")]
    assert [(spec.sites, spec.replace) for spec in specs] == [
        (None, None),
        ("encoder", None),
        (None, "encoder"),
    ]
    assert len({spec.name for spec in specs}) == len({spec.fingerprint for spec in specs}) == 3
    for spec in specs:
        spec.require_known_options()
        assert spec.build(32).mlp[0].out_features == 2
    assert specs[1].resolved_options() == {"reduction": 16, "min_hidden": 1, "sites": "encoder"}
