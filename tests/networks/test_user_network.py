"""Blocks inside users' own networks."""

from copy import deepcopy

import pytest
import torch
from monai.networks import nets
from torch import nn

from fambench import BlockSpec, InputError, build_network, count_ops
from fambench.checking.subjects import counted_network
from fambench.networks.spec import NetworkSpec
from fambench.records.task import Signature
from tests.networks.small import VIT, TwoLevels, Written, channels, conv, parameters, plain, seeded

SEGMENTERS = [
    "segmentation_models_pytorch:Unet,encoder_name=resnet18,encoder_weights=None",
    "monai.networks.nets:UNet,spatial_dims=2,in_channels=1,out_channels=2,channels=(8,16,32),strides=(2,2)",
]


def test_default_sites_follow_each_inner_convolution_and_its_activation():
    assert channels(build_network(plain)) == {"2": 8, "5": 12}


def test_sites_by_pattern():
    assert channels(build_network({"spec": plain, "sites": "0|[34]"})) == {"0": 8, "3": 8, "4": 12}
    with pytest.raises(InputError, match=r"zero sites that match.*such as: 0, 1"):
        build_network({"spec": plain, "sites": "decoder.*"})


def test_a_copy_runs_its_own_blocks():
    model, image = build_network(plain, "fam").eval(), torch.rand(1, 1, 32, 32)
    twin, before = deepcopy(model), model(image, image)
    nn.init.constant_(twin.sites()["2"].block.spatial[2].bias, 9)
    assert torch.equal(model(image, image), before)
    assert not torch.equal(twin(image, image), before)


@pytest.mark.parametrize("spec", SEGMENTERS)
def test_library_networks_train_as_they_are(spec):
    model, image = build_network(spec, "fam"), torch.rand(2, 1, 50, 70)
    prior = torch.rand(2, 1, 50, 70, requires_grad=True)
    logits = model(image, prior)
    logits.sum().backward()
    assert logits.shape == image.shape
    assert prior.grad.any()
    assert all(site.block.spatial[2].bias.grad is not None for site in model.sites().values())


def test_a_timm_classifier_is_counted_but_not_trained_to_segment():
    image = torch.rand(1, 1, 64, 64)
    bare, model = build_network("timm:resnet18"), build_network("timm:resnet18", "se")
    added = count_ops(model, image).macs - count_ops(bare, image).macs
    assert added == sum(2 * c * (c // 16) for c in channels(model).values()) > 0
    assert model.untrainable_because is None
    assert (
        "not trained" in build_network("timm:resnet10t", signature=Signature()).untrainable_because
    )


def test_only_a_width_that_defaults_to_one_is_a_multiplier():
    assert NetworkSpec.parse(lambda width=1.0: plain()).actual_width(0.25) == 0.25
    assert NetworkSpec.parse(lambda width=64: plain()).actual_width(0.25) == 1


@pytest.mark.parametrize(
    ("typed", "name"),
    [("UNet++", "unetplusplus"), ("DeepLabV3+", "deeplabv3plus"), ("U-Net", "unet")],
)
def test_the_papers_spellings(typed, name):
    assert NetworkSpec.parse(typed).name == name


def test_every_call_of_a_shared_module_is_a_site():
    def shared():
        relu = nn.ReLU()
        return nn.Sequential(nn.Conv2d(1, 4, 1), relu, nn.MaxPool2d(2), relu, nn.Conv2d(4, 1, 1))

    network = NetworkSpec.parse({"spec": shared, "sites": "1"})
    counted = counted_network(network, BlockSpec.parse("se"), (1, 1, 32, 32), 1.0)
    assert counted.sites == {"1": (1, 4, 32, 32), "1 (call 2)": (1, 4, 16, 16)}


def test_a_model_that_the_factory_hands_out_again_is_never_changed():
    shared, image = plain().eval(), torch.rand(2, 1, 16, 16)
    state, before = deepcopy(shared.state_dict()), shared(image.expand(-1, 3, -1, -1))
    model = build_network(lambda: shared, "se")
    model.add_prior_channel()
    model(image, image).sum().backward()
    torch.optim.SGD(model.parameters(), 1).step()
    assert not shared.training
    torch.testing.assert_close(shared.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(shared(image.expand(-1, 3, -1, -1)), before)
    assert parameters(build_network(lambda: shared)) == parameters(shared)


def test_a_closure_over_the_network_follows_the_copy():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = plain()
            self.run = lambda image: self.layers(image)

        def forward(self, image):
            return self.run(image)

    model = build_network(Net, "se")
    model(torch.rand(2, 1, 8, 8)).sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_variants_share_the_backbone_under_one_seed():
    bare = seeded(build_network, TwoLevels).state_dict()
    for block in ("cbam", "se,sites=decoder", "attention-gate"):
        state = seeded(build_network, TwoLevels, block).state_dict()
        assert all(torch.equal(tensor, state[key]) for key, tensor in bare.items())


def test_small_networks_give_no_block_a_hidden_width_of_one():
    sites = build_network(plain, "se").sites().values()
    assert [site.block.mlp[0].out_features for site in sites] == [4, 4]


def test_the_shape_that_was_asked_for_runs():
    # Stem 56^2*64*147, stage 1 4*28^2*64*576, two stages of 102,760,448, 134,217,728 and the head.
    network = NetworkSpec.parse("timm:resnet18")
    counted = counted_network(network, BlockSpec.parse("none"), (1, 1, 112, 112), 1.0)
    assert (counted.shape, counted.counts.macs) == ((1, 1, 112, 112), 485_359_616)


def test_padding_is_the_least_that_runs_and_is_labelled():
    counted = counted_network(NetworkSpec.parse(TwoLevels), BlockSpec.parse("se"), (1, 1, 9, 12), 1)
    assert (counted.shape, counted.sites["top"]) == ((1, 1, 10, 12), (1, 4, 10, 12))
    assert counted.model(torch.rand(1, 1, 21, 7)).shape == (1, 1, 21, 7)


def test_a_map_that_would_not_line_up_with_the_masks_is_not_trained():
    model = build_network(lambda: nn.Sequential(nn.Conv2d(1, 4, 5), nn.Conv2d(4, 1, 5)))
    assert "1x56x56 for an image of 64x64" in model.untrainable_because


def test_a_fixed_size_model_runs_at_its_own_size_or_is_built_for_another():
    assert build_network(VIT, "se")(torch.rand(1, 3, 224, 224)).shape == (1, 1000)
    counted = counted_network(NetworkSpec.parse(VIT), BlockSpec.parse("se"), (1, 3, 32, 48), 1.0)
    assert list(counted.sites.values()) == [(1, 24, 2, 3)] * 2


@pytest.mark.parametrize(
    ("network", "given", "advice"),
    [
        (f"{VIT},img_size=48", {"size": (80, 80)}, "--shape 1x1x48x48"),
        (lambda: plain(), {"in_channels": 4}, "It takes 3 channels"),
        (lambda: plain(), {"size": (8, 8, 8)}, "It is a 2-D network"),
        (lambda: nn.Conv3d(2, 2, 1), {"size": (8, 8), "in_channels": 2}, "It is a 3-D network"),
        (lambda: nn.Bilinear(2, 2, 2), {}, "needs more than the image"),
    ],
)
def test_a_network_that_cannot_run_gets_advice(network, given, advice):
    with pytest.raises(InputError, match=advice):
        build_network(network, **given)


def test_layers_in_a_plain_list_are_refused():
    def listed():
        network = Written(lambda self, image: self.layers[0](image))
        network.layers = [conv(1, 1)]
        return network

    with pytest.raises(InputError, match=r"`layers`.*nn.ModuleList"):
        build_network(listed)


def test_lazy_layers_and_a_network_that_reads_values():
    def run(self, image):
        return self.last(self.first(image / max(1.0, float(image.max()))))

    model = build_network(
        lambda: Written(run, first=nn.LazyConv2d(8, 3, padding=1), last=nn.LazyConv2d(1, 1)),
        "se",
        signature=Signature(in_channels=2),
    )
    assert (channels(model), model.backbone.network.first.in_channels) == ({"first": 8}, 2)


def test_a_network_that_works_in_place_leaves_the_callers_image_alone():
    def run(self, image):
        return self.layers(image.sub_(1))

    image = torch.ones(1, 3, 8, 8)
    build_network(lambda: Written(run, layers=plain()))(image)
    assert image.eq(1).all()


def test_the_factory_gets_what_the_user_has_not_set():
    task = Signature(spatial_dims=3, in_channels=2, outputs=4)
    spec = "monai.networks.nets:UNet,channels=(4,8),strides=(2,)"
    model = build_network(spec, "cbam", signature=task, size=(8, 8, 8))
    assert model(torch.rand(1, 2, 7, 9, 8)).shape == (1, 4, 7, 9, 8)
    other = build_network(f"{spec},out_channels=3", signature=task, size=(8, 8, 8))
    assert "the task needs 4 outputs" in other.untrainable_because


def two_stems():
    """The first layer to be registered is the last to be called."""

    def run(self, image):
        image = image - torch.ones(3, 1, 1, device=image.device)
        return self.last(self.wide(image) + self.narrow(image))

    return Written(
        run, last=conv(6, 1), wide=conv(3, 6), narrow=conv(3, 6, 1).requires_grad_(False)
    )


@pytest.mark.parametrize(
    ("network", "size", "added"),
    [
        (two_stems, (8, 8), 6 * 9 + 6),
        (lambda: nets.SegResNet(blocks_down=(1, 1), blocks_up=(1,)), (4, 4, 4), 8 * 27),
    ],
)
def test_the_prior_channel_starts_silent_at_every_first_convolution(network, size, added):
    model, (image, prior) = build_network(network, size=size).eval(), torch.rand(2, 2, 1, *size)
    before, weights = model(image), set(model.parameters())
    count = parameters(model)
    model.add_prior_channel()
    logits = model(image, prior)
    torch.testing.assert_close(logits, before)
    logits.square().sum().backward()
    assert parameters(model) - count == added
    assert all(weight.grad[:, -1].any() for weight in set(model.parameters()) - weights)


def test_it_compiles_to_one_graph():
    model, image = build_network(TwoLevels, "fam,sites=default|skips"), torch.rand(2, 1, 9, 8)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(image, image), model(image, image))


@pytest.mark.parametrize("wrap", [torch.compile, nn.DataParallel])
def test_wrappers_are_taken_off(wrap):
    assert channels(build_network(lambda: wrap(plain()), "se")) == {"2": 8, "5": 12}
