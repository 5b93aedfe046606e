"""Where blocks go: the default sites, `sites=` and `replace=`."""

import json

import pytest
import torch
import torch.nn.functional as F
from monai.networks import nets
from torch import nn

from fambench import BlockSpec, InputError, build_network
from fambench.checking.subjects import counted_network, site_trials
from fambench.cli.sites import sites
from fambench.errors import NotApplicableError
from fambench.networks.spec import NetworkSpec
from tests.networks.small import (
    VIT,
    Doubling,
    TwoLevels,
    Written,
    channels,
    conv,
    parameters,
    residual,
    seeded,
)

SMP_UNET = "segmentation_models_pytorch:Unet,encoder_name=resnet18,encoder_weights=None"


def added(network, block, **given):
    with torch.device("meta"):
        return sum(map(parameters, build_network(network, block, **given).sites().values()))


def names(network, block="none", **given):
    with torch.device("meta"):
        return list(build_network(network, block, **given).sites())


def test_se_in_resnet50_is_the_se_papers():
    expected = sum(
        blocks * 2 * c * (c // 16) for blocks, c in [(3, 256), (4, 512), (6, 1024), (3, 2048)]
    )
    assert added("timm:resnet50", "se") == expected == 2_514_944


def test_the_old_rule_has_a_name():
    assert names(residual) == ["1.branch", "2.branch"]
    assert names(residual, "se,sites=convolutions") == [
        *("0", "1.branch.1", "1.branch.2", "2.branch.1", "2.branch.2")
    ]


def test_a_transformer_has_a_site_for_each_block_and_each_one_learns():
    model = seeded(build_network, VIT, "cbam", size=(32, 32))
    model(torch.rand(2, 3, 32, 32)).square().sum().backward()
    assert channels(model) == {"blocks.0 (input)": 24, "blocks.1 (input)": 24}
    assert all(site.block.spatial[0].weight.grad.any() for site in model.sites().values())
    # Only the class token is read after the last block.
    assert names(VIT, "se,sites=blocks.?") == ["blocks.0"]
    assert names(f"{VIT},global_pool=avg", "se,sites=blocks.?") == ["blocks.0", "blocks.1"]


def test_tokens_are_seen_as_their_map_at_any_size():
    def run(self, image):
        tokens = self.embed(image).flatten(2).mT
        return self.head(self.norm(torch.cat([tokens[:, :1], tokens], 1)).mean(1))

    def network():
        return Written(run, embed=nn.Conv2d(1, 6, 2, 2), norm=nn.LayerNorm(6), head=nn.Linear(6, 2))

    model, seen = build_network(network, "se,sites=norm", size=(8, 8)), []
    model.sites()["norm"].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    model(image := torch.rand(1, 1, 4, 16))
    embedded = model.backbone.network.embed(image).movedim(1, -1)
    torch.testing.assert_close(seen[0], F.layer_norm(embedded, [6]).movedim(-1, 1))


def test_channels_last_is_told_from_channels_first_when_the_sizes_are_equal():
    def run(self, image):
        return self.head(self.mix(self.embed(image).permute(0, 2, 3, 1)).permute(0, 3, 1, 2))

    def network():
        return Written(run, embed=conv(1, 8), mix=nn.Linear(8, 8), head=conv(8, 1, 1))

    class FirstChannel(nn.Module):
        def forward(self, features):
            return features.view(-1).view_as(features) * (torch.arange(8) == 0)[:, None, None]

    model = build_network(network, {"spec": FirstChannel, "sites": "mix"}, size=(8, 8))
    own, image = model.backbone.network, torch.rand(1, 1, 8, 8)
    mixed = F.linear(own.embed(image).movedim(1, -1), own.mix.weight, own.mix.bias)
    expected = own.head.weight[0, 0] * mixed[..., 0] + own.head.bias
    torch.testing.assert_close(model(image)[:, 0], expected)


def test_swins_stage_has_96_channels():
    assert added("torchvision.models:swin_t,sites=features.1", "se") == 2 * 96 * 6


def test_a_pattern_does_not_match_the_children_of_what_it_matched():
    assert names(SMP_UNET, "se,sites=decoder.*") == [f"decoder.blocks.{n}" for n in range(5)]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("encoder", [8, 16, 32, 64, 128]),
        ("decoder", [64, 32, 16, 8]),
        ("skips", [64, 32, 16, 8]),
        ("stage1|stage5", [8, 128]),
        ("decoder.[01]", [64, 32]),
    ],
)
def test_rules_on_a_built_in_network(rule, expected):
    model = build_network("unet", f"se,sites={rule}", 1 / 8)
    model(torch.rand(2, 1, 32, 32)).sum().backward()
    assert list(channels(model).values()) == expected
    assert parameters(model) - parameters(build_network("unet", width=1 / 8)) == sum(
        2 * c * max(4, c // 16) for c in expected
    )
    assert all(weight.grad is not None for weight in model.parameters())


def test_a_placement_that_a_network_lacks_is_not_applicable():
    with pytest.raises(NotApplicableError, match="no site for sites=skips"):
        build_network("segnet", "attention-gate", 1 / 16)
    with pytest.raises(InputError, match="decoder's map"):
        build_network("unet", "attention-gate,sites=encoder", 1 / 16)


@pytest.mark.parametrize(
    ("network", "count"), [("fcn", 2), ("deeplabv3plus", 1), ("unetplusplus", 10)]
)
def test_skip_gates_in_the_other_built_ins(network, count):
    model = build_network(network, "attention-gate", 1 / 16)
    model(torch.rand(2, 1, 33, 40)).sum().backward()
    assert len(model.sites()) == count
    assert all(weight.grad is not None for weight in model.parameters())


def test_a_block_on_a_skip_leaves_the_encoders_way_alone():
    model = build_network(TwoLevels, {"spec": Doubling, "sites": "skips"})
    own, image = model.backbone.network, torch.rand(1, 1, 8, 8)
    skip = own.top(image)
    below = F.interpolate(own.bottom(F.max_pool2d(skip, 2)), scale_factor=2)
    expected = own.head(own.up.forward(torch.cat([below, 2 * skip], 1)))
    torch.testing.assert_close(model(image), expected)


def test_skip_gates_in_a_decoder_whose_modules_take_the_skip():
    spec = NetworkSpec.parse(lambda: nets.BasicUNet(2, 1, 1, (4, 5, 6, 7, 8, 4)))
    trials = site_trials(spec, BlockSpec.parse("attention-gate"), (1, 1, 32, 32), 1.0)
    assert [(t.shape[1], t.gating_channels) for t in trials] == [(7, 8), (6, 7), (5, 6), (4, 5)]
    assert build_network(spec, "attention-gate")(torch.rand(2, 1, 35, 32)).shape == (2, 1, 35, 32)


def test_narrow_sites_are_skipped_for_every_variant():
    for block in ("none", "se", "cbam"):
        model = build_network("unet,min_channels=32", block, 1 / 8)
        assert list(channels(model).values()) == [32, 64, 128, 64, 32]
    assert NetworkSpec.parse("unet,min_channels=32").name == "unet (min_channels=32)"


def test_a_block_that_ends_in_relu_survives_an_in_place_sum():
    model = build_network(
        residual, lambda channels: nn.Sequential(conv(channels, channels), nn.ReLU())
    )
    model(torch.rand(2, 1, 8, 8)).sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_replace_swaps_a_models_own_attention():
    own = sum(2 * c * r + c + r for c, r in [(64, 8), (128, 8), (256, 16), (512, 32)] * 2)
    with torch.device("meta"):
        unchanged, removed, swapped = (
            parameters(build_network("timm:seresnet18", block))
            for block in ("none", "none,replace=SEModule", "eca,replace=*.se")
        )
    assert (unchanged - removed, swapped - removed) == (own, 2 * (3 + 5 + 5 + 5))


def test_replace_takes_the_skip_of_a_two_input_gate():
    def network():
        return nets.AttentionUnet(2, 1, 1, (4, 8), (2,))

    model, seen = build_network(network, "attention-gate,replace=AttentionBlock"), []
    (site,) = model.sites().values()
    site.register_forward_pre_hook(lambda _, given: seen.extend(given))
    first = model.backbone.network.model[0]
    first.register_forward_hook(lambda *call: seen.append(call[2]))
    model(torch.rand(2, 1, 8, 8))
    assert seen[0] is seen[1] is not seen[2]


def test_replacing_self_attention_must_leave_the_class_token_a_way_to_the_image():
    attention = "torch.nn:MultiheadAttention,num_heads=2,replace=Attention"
    model = build_network(VIT, attention, size=(32, 32))
    first, second = model(torch.rand(2, 3, 32, 32))
    assert model.untrainable_because is None
    assert not torch.allclose(first, second)
    assert "global_pool=avg" in build_network(VIT, "se,replace=Attention").untrainable_because


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("se,replace=SEModule", "These classes keep their input's shape: .*ResidualBlock"),
        ("se,replace=0", "does not return a whole map"),
        ("se,replace=1,sites=1", "Give one of them"),
    ],
)
def test_a_wrong_replacement_says_why(block, message):
    with pytest.raises(InputError, match=message):
        build_network(residual, block)


def test_counted_sites_are_the_variants_own():
    network, shape = NetworkSpec.parse("unet"), (2, 3, 40, 40)
    counted = counted_network(network, BlockSpec.parse("se,sites=stage2"), shape, 1 / 8)
    assert counted.sites == {"encoder.levels.1.3": (2, 16, 20, 20)}


def test_the_command_lists_names_shapes_and_layouts(capsys):
    sites(VIT, "4x3x32x64", None, json=True)
    assert json.loads(capsys.readouterr().out)[1] == {
        "name": "blocks.1 (input)",
        "shape": "4x24x2x4",
        "channels": 24,
        "layout": "tokens",
        "part": "encoder",
        "stage": "stage1",
        "image": "4x3x32x64",
    }
    sites("fcn", "1x1x50x50", "skips", json=False)
    assert "fcn at 1x1x64x64 has 2 sites" in capsys.readouterr().out
    with pytest.raises(InputError, match="give 4 sizes"):
        sites("fcn", "50x50", None, json=False)
