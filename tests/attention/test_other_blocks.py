"""The built-in blocks beyond the paper's, against timm's and against their definitions."""

import pytest
import timm.layers
import torch
from torch import nn
from torch.testing import assert_close

from fambench import BlockSpec, count_ops
from fambench.attention.prior_input import block_inputs
from fambench.attention.timm_blocks import timm_names
from fambench.checking.check import GENERAL_TRIALS, check_block
from fambench.records.checks import Trial

BUILT_IN = [name for name in BlockSpec.built_in if name != "none"]


def randomised(name, channels):
    torch.manual_seed(0)
    block = BlockSpec.parse(name).build(channels).double().eval()
    for weight in block.parameters():
        nn.init.normal_(weight, std=0.3)
    return block


@pytest.mark.parametrize("name", BUILT_IN)
def test_passes_the_check_and_has_a_rule_for_every_operator(name):
    spec = BlockSpec.parse(name)
    narrowed = Trial(shape=(1, 4, 2, 2), training=True, narrowed=True)
    assert check_block(spec, [*GENERAL_TRIALS, narrowed]).problems == []
    block = spec.build(16)
    counts = count_ops(block, *block_inputs(block, (1, 16, 652, 752), "meta"))
    assert (counts.unknown, counts.counted_on) == ({}, "shapes")


def without_pooled_norm(block):
    block.attn.bn = nn.Identity()
    return block


TIMM_TWINS = {
    "coordinate": lambda c: timm.layers.get_attn("coord")(
        c, rd_channels=8, bias=True, act_layer=nn.Hardswish
    ),
    "se": lambda c: timm.layers.SEModule(c, rd_divisor=1, bias=False),
    "eca": timm.layers.EcaModule,
    "global-context": lambda c: timm.layers.GlobalContext(
        c, fuse_add=True, fuse_scale=False, rd_ratio=1 / 16
    ),
    "non-local": lambda c: timm.layers.NonLocalAttn(c, use_scale=True, rd_ratio=0.5),
    "selective-kernel": lambda c: without_pooled_norm(
        timm.layers.SelectiveKernel(c, groups=32, rd_channels=32, split_input=False)
    ),
}


@pytest.mark.parametrize("name", TIMM_TWINS)
def test_equals_timm_under_shared_weights(name):
    ours, theirs = randomised(name, 64), TIMM_TWINS[name](64).double().eval()
    for source, target in zip(ours.parameters(), theirs.parameters(), strict=True):
        target.data = source.data.view(target.shape)
    for norm in (m for m in theirs.modules() if isinstance(m, nn.LayerNorm)):
        norm.eps = 1e-5  # timm's 2-D LayerNorm departs from torch's default
    if name == "non-local":
        theirs.scale = 32**-0.5  # the authors scale by the hidden width, and timm by the input's
    x = torch.randn(2, 64, 9, 7).double()
    assert_close(ours(x), theirs(x))


def test_criss_cross_is_full_attention_masked_to_the_row_and_column():
    block, x = randomised("criss-cross", 16), torch.randn(1, 16, 4, 5).double()
    rows, columns = torch.arange(20) // 5, torch.arange(20) % 5
    in_cross = (rows[:, None] == rows) | (columns[:, None] == columns)
    expected = x
    for _ in range(2):
        query, key, value = (
            f(expected)[0].flatten(1) for f in (block.query, block.key, block.value)
        )
        weights = (query.T @ key).exp() * in_cross
        expected = expected + block.scale * (
            value @ (weights / weights.sum(1, keepdim=True)).T
        ).view(x.shape)
    assert_close(block(x), expected)


def test_dual_attention_by_its_equations():
    block, x = randomised("dual", 8), torch.randn(1, 8, 3, 2).double()
    a, b, c, d = (f(x)[0].flatten(1) for f in (nn.Identity(), block.key, block.query, block.value))
    position = torch.stack([d @ (b.T @ c[:, j]).softmax(0) for j in range(6)], 1)
    channel = torch.stack([((a @ a[j]).max() - a @ a[j]).softmax(0) @ a for j in range(8)])
    expected = a + block.position_scale * position + block.channel_scale * channel
    assert_close(block(x), expected.view(x.shape))


def test_simam_is_the_sigmoid_of_the_inverse_energy():
    x = torch.randn(2, 3, 4, 5).double()
    mean, variance = x.mean((2, 3), keepdim=True), x.var((2, 3), keepdim=True)
    energy = 4 * (variance + 1e-4) / ((x - mean) ** 2 + 2 * variance + 2e-4)
    assert_close(randomised("simam", 3)(x), x * (1 / energy).sigmoid())


def test_scse_adds_a_channel_gated_and_a_pixel_gated_map():
    block, x = randomised("scse", 6), torch.randn(1, 6, 4, 5).double()
    squeeze, expand, pixel = block.parameters()
    by_channel = (expand @ (squeeze @ x[0].mean((1, 2))).relu()).sigmoid()[:, None, None]
    assert_close(block(x), x * (by_channel + (x[0] * pixel[0]).sum(0).sigmoid()))


def test_triplet_averages_a_gate_for_each_pair_of_axes():
    block, x = randomised("triplet", 3), torch.randn(1, 3, 4, 5).double()

    def gate(index, planes):
        return block.gates[index](torch.stack([planes.mean(0), planes.amax(0)])[None])[0, 0]

    hw, cw, hc = gate(0, x[0]), gate(1, x[0].permute(1, 0, 2)), gate(2, x[0].permute(2, 1, 0))
    assert_close(block(x), x * (hw[None] + cw[:, None] + hc.T[..., None]) / 3)


@pytest.mark.parametrize("name", timm_names())
def test_every_timm_name_runs_or_says_why(name):
    findings = check_block(BlockSpec.parse(f"timm:{name}"), [Trial(shape=(2, 64, 32, 32))]).problems
    reasons = {
        "bottleneck": "one size of map",
        "bat": "% self.block_size",
        "ge": "gather_excite.py",
    }
    assert all(name in reasons and reasons[name] in str(finding) for finding in findings)


def test_the_authors_scse_takes_the_maximum_and_has_biases():
    block, x = randomised("scse,combine=max,bias=True", 6), torch.randn(1, 6, 4, 5).double()
    squeeze, first_bias, expand, second_bias, pixel, pixel_bias = block.parameters()
    by_channel = expand @ (squeeze @ x[0].mean((1, 2)) + first_bias).relu() + second_bias
    by_pixel = (x[0] * pixel[0]).sum(0) + pixel_bias
    assert_close(
        block(x), torch.maximum(x * by_channel.sigmoid()[:, None, None], x * by_pixel.sigmoid())
    )


def test_the_attention_gate_by_its_equations():
    block = randomised("attention-gate", 4)
    x, g = torch.randn(2, 1, 4, 2, 2).double()
    theta, phi, phi_bias, psi, psi_bias = list(block.parameters())[:5]
    hidden = (theta * x).sum((1, 2, 3)) + phi[:, :, 0, 0] @ g[0].mean((1, 2)) + phi_bias
    gate = (psi.flatten() @ hidden.relu() + psi_bias).sigmoid()
    assert_close(block(x, g), block.project(x * gate))
