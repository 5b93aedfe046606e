"""Blocks on 3-D maps."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from fambench import BlockSpec, InputError, count_ops
from fambench.attention.prior_input import block_inputs, call_block, fit_prior
from fambench.checking.check import check_block, general_trials
from fambench.errors import NotApplicableError

ONLY_2D = ["coordinate", "triplet", "criss-cross"]
BOTH = [name for name in BlockSpec.built_in if name not in ("none", *ONLY_2D)]


def called(block, features):
    prior = (
        features[:, :1].sigmoid() if len(block_inputs(block, features.shape, "meta")) > 1 else None
    )
    return call_block(block, features, prior)


@pytest.mark.parametrize("name", BOTH)
def test_passes_the_check_and_is_counted(name):
    spec = BlockSpec.parse(name)
    assert check_block(spec, [t for t in general_trials(3) if t.shape[1] <= 48]).problems == []
    block = spec.build(16, spatial_dims=3)
    assert count_ops(block, *block_inputs(block, (1, 16, 8, 8, 8), "meta")).counted_on == "shapes"


# SimAM's variance divides by the voxels less one, so copies of a slice change it.
@pytest.mark.parametrize("name", [name for name in BOTH if name != "simam"])
def test_on_copies_of_one_slice_it_is_the_2d_block(name):
    """With each kernel in one slice of its 3-D kernel. All sizes are equal, to invite a mix-up."""
    torch.manual_seed(0)
    flat, deep = (BlockSpec.parse(name).build(6, True, dims).double().eval() for dims in (2, 3))
    for ours, theirs in zip(deep.parameters(), flat.parameters(), strict=True):
        nn.init.normal_(theirs, std=0.3)
        target = ours.data.zero_()[:, :, ours.shape[2] // 2] if ours.ndim == 5 else ours.data
        target.copy_(theirs)
    features = torch.randn(2, 6, 1, 6, 6).double()
    if name == "dual":  # its channels' energies are sums, which copies multiply
        for block in (flat, deep):
            nn.init.zeros_(block.channel_scale)
    result = called(deep, features.expand(-1, -1, 6, -1, -1))
    assert_close(result, called(flat, features[:, :, 0])[:, :, None].expand_as(result))


def test_simam_in_3d_is_simam_of_the_same_voxels_in_2d():
    block, volume = BlockSpec.parse("simam").build(3, spatial_dims=3), torch.randn(2, 3, 3, 3, 3)
    assert_close(block(volume), block(volume.flatten(3)).view_as(volume))


@pytest.mark.parametrize("name", [*BOTH, *ONLY_2D])
def test_a_2d_block_never_gates_the_wrong_axis_of_a_volume(name):
    block, volume = BlockSpec.parse(name).build(6).eval(), torch.randn(6, 6, 6, 6, 6)
    if name in ("se", "eca", "simam"):
        assert_close(block(volume), block(volume.flatten(3)).view_as(volume))
    else:
        with pytest.raises((InputError, RuntimeError)):
            called(block, volume)


@pytest.mark.parametrize("name", ONLY_2D)
def test_the_others_say_that_they_have_no_3d_form(name):
    with pytest.raises(NotApplicableError, match="no 3-D form"):
        BlockSpec.parse(name).build(8, spatial_dims=3)


class Pooled(nn.Module):
    def __init__(self, axes):
        super().__init__()
        self.axes = axes

    def forward(self, x):
        return x * x.mean(self.axes or tuple(range(2, x.ndim)), keepdim=True)


@pytest.mark.parametrize(
    "factory", [lambda c: nn.Conv2d(c, c, 1), lambda: Pooled((2, 3)), lambda: Pooled((-2, -1))]
)
def test_a_users_2d_block_is_told_what_it_lacks(factory):
    with pytest.raises(InputError, match=r"written for 2-D maps.*spatial_dims"):
        BlockSpec.parse(factory).build(8, spatial_dims=3)


@pytest.mark.parametrize(
    "spec",
    [
        lambda: Pooled(None),
        lambda c: nn.Conv3d(c, c, (1, 3, 3), padding=(0, 1, 1)),
        "monai.networks.blocks:ChannelSELayer",
    ],
)
def test_a_users_block_for_volumes_is_taken(spec):
    assert check_block(BlockSpec.parse(spec), general_trials(3)[:2]).problems == []


def test_a_3d_prior_is_averaged():
    prior = torch.zeros(1, 1, 4, 4, 6)
    prior[..., 0, 0, 0] = 1
    assert fit_prior(prior, torch.zeros(1, 2, 2, 1, 2)).flatten().tolist() == pytest.approx(
        [1 / 24, 0, 0, 0]
    )
