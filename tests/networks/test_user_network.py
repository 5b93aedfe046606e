"""Blocks inside users' own networks."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from fambench import BlockSpec, InputError, build_network, count_ops
from fambench.checking.subjects import counted_network
from fambench.networks.spec import NetworkSpec

SEGMENTERS = [
    "segmentation_models_pytorch:Unet,encoder_name=resnet18,encoder_weights=None",
    "monai.networks.nets:UNet,spatial_dims=2,in_channels=1,out_channels=2,channels=(8,16,32),strides=(2,2)",
]


def small(ending=nn.Identity, outputs=1):
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 12, 3, padding=1), nn.ReLU(), nn.Conv2d(12, outputs, 3, padding=1)]
    return nn.Sequential(*layers, ending())


def channels(model):
    return {name: site.channels for name, site in model.sites().items()}


def test_default_sites_follow_each_inner_convolution_and_its_activation():
    assert channels(build_network(small)) == {"2": 8, "5": 12}


def test_sites_by_pattern():
    assert channels(build_network({"spec": small, "sites": "0|[34]"})) == {"0": 8, "3": 8, "4": 12}
    with pytest.raises(InputError, match=r"zero sites that match.*such as: 0, 1"):
        build_network({"spec": small, "sites": "decoder.*"})


def test_a_copy_runs_its_own_blocks():
    model, image = build_network(small, "fam").eval(), torch.rand(1, 1, 32, 32)
    twin, before = deepcopy(model), model(image, image)
    nn.init.constant_(twin.sites()["2"].block.spatial[2].bias, 9)
    assert torch.equal(model(image, image), before)
    assert not torch.equal(twin(image, image), before)


@pytest.mark.parametrize(("ending", "outputs"), [(nn.Sigmoid, 1), (lambda: nn.Softmax(1), 2)])
def test_probabilities_are_turned_back_into_logits(ending, outputs):
    def logits(last):
        torch.manual_seed(0)
        return build_network(lambda: small(last, outputs)).eval()(torch.rand(1, 1, 32, 32))

    torch.testing.assert_close(logits(ending), logits(nn.Identity), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("spec", SEGMENTERS)
def test_library_networks_train_as_they_are(spec):
    model, image = build_network(spec, "fam"), torch.rand(2, 1, 50, 70)
    prior = torch.rand(2, 1, 50, 70, requires_grad=True)
    logits = model(image, prior)
    logits.sum().backward()
    assert logits.shape == image.shape
    assert prior.grad.any()
    assert all(site.block.spatial[2].bias.grad is not None for site in model.sites().values())


def test_a_timm_classifier_is_counted_but_not_trained():
    image = torch.rand(1, 1, 64, 64)
    bare, model = build_network("timm:resnet18"), build_network("timm:resnet18", "se")
    added = count_ops(model, image).macs - count_ops(bare, image).macs
    assert added == sum(2 * c * (c // 16) for c in channels(model).values()) > 0
    assert "not trained" in model.backbone.untrainable_because


def test_only_a_width_that_defaults_to_one_is_a_multiplier():
    assert NetworkSpec.parse(lambda width=1.0: small()).actual_width(0.25) == 0.25
    assert NetworkSpec.parse(lambda width=64: small()).actual_width(0.25) == 1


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
