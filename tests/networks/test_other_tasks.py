"""Volumes, classification and pretrained networks."""

import pytest
import segmentation_models_pytorch as smp
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from fambench import InputError, build_network, count_ops
from fambench.networks.spec import NetworkSpec
from fambench.networks.unet import steps_for
from fambench.networks.weights import steady_start
from fambench.records.task import Signature
from tests.networks.small import Written, channels, parameters, plain

VOLUMES = Signature(spatial_dims=3, outputs=3)
TEN_CLASSES = Signature(in_channels=3, outputs=10, is_dense=False)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def test_a_small_patch_gets_a_unet_of_three_levels():
    model = build_network("unet", width=1 / 8, signature=VOLUMES, size=(32, 48, 32))
    top = 32 * 48 * 32
    expected = (
        top * (27 * (1 * 8 + 8 * 8 + 16 * 8 + 8 * 8) + 16 * 8 + 8 * 3)
        + top // 8 * (27 * (8 * 16 + 16 * 16 + 32 * 16 + 16 * 16) + 32 * 16)
        + top // 64 * 27 * (16 * 32 + 32 * 32)
    )
    assert count_ops(model, torch.empty(1, 1, 32, 48, 32)).macs == expected
    assert "3 levels, of 8-16-32 channels" in model.remark


def test_a_thin_side_is_pooled_less():
    assert steps_for((16, 64, 64)) == [(2, 2, 2), (1, 2, 2), (1, 2, 2)]


@given(st.tuples(*[st.integers(1, 20)] * 3), st.tuples(*[st.integers(1, 12)] * 3))
def test_the_3d_unet_trains_on_any_size(built_for, size):
    model = build_network("unet", "se", 1 / 16, signature=VOLUMES, size=built_for)
    assert model(torch.rand(1, 1, *size)).shape == (1, 3, *size)


@pytest.mark.parametrize("block", ["fam", "attention-gate"])
def test_side_inputs_in_3d(block):
    model = build_network("unet", block, 1 / 16, signature=VOLUMES, size=(16, 16, 16))
    model.add_prior_channel()
    model(*torch.rand(2, 1, 1, 5, 6, 7)).sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_resnet20():
    model = build_network("resnet20", "se", signature=TEN_CLASSES)
    convolutions = 9 * (3 * 16 + 6 * 16**2 + 16 * 32 + 5 * 32**2 + 32 * 64 + 5 * 64**2)
    shortcuts, norms, head = 16 * 32 + 32 * 64, 2 * 7 * (16 + 32 + 64), 650
    blocks = 3 * 2 * 4 * (16 + 32 + 64)
    assert parameters(model) == convolutions + shortcuts + norms + head + blocks
    assert list(channels(model).values()) == [16] * 3 + [32] * 3 + [64] * 3
    steady_start(model.backbone, -2.0)
    assert model(torch.rand(2, 3, 32, 32)).shape == (2, 10)
    assert 0 < model.backbone.stages[0][0].branch(torch.rand(2, 16, 4, 4)).abs().max() < 0.05
    assert model.backbone.head.bias.eq(-2).all()
    assert not NetworkSpec.parse("resnet20").is_the_papers


def test_a_network_for_the_other_kind_of_task_says_so():
    assert "each image, and" in build_network("resnet20", signature=Signature()).untrainable_because
    assert (
        "each pixel, and"
        in build_network("unet", width=0.1, signature=TEN_CLASSES).untrainable_because
    )


@pytest.mark.parametrize("network", ["timm:test_resnet", lambda: timm.create_model("test_resnet")])
def test_timm_heads_are_fitted_to_the_classes(network):
    model = build_network(network, "se", signature=TEN_CLASSES, size=(32, 32))
    assert (model(torch.rand(2, 3, 32, 32)).shape, model.normalisation) == ((2, 10), None)


def trained_timm():
    model = timm.create_model(
        "test_resnet", pretrained_cfg_overlay={"mean": IMAGENET[0], "std": IMAGENET[1]}
    )
    model(torch.rand(2, 3, 32, 32))
    return model


def test_normalisation_has_a_value_for_each_of_the_tasks_channels():
    def normalisation(network, in_channels=3):
        task = TEN_CLASSES.model_copy(update={"in_channels": in_channels})
        return build_network(network, signature=task, size=(32, 32)).normalisation

    def by_itself():
        return Written(lambda self, image: self.inner((image - 0.5) / 2), inner=trained_timm())

    assert normalisation(trained_timm) == IMAGENET
    assert sum(normalisation(trained_timm, 1), ()) == pytest.approx((0.449, 0.226))
    assert normalisation(by_itself) is None
    assert normalisation({"spec": trained_timm, "normalisation": None}) is None
    assert normalisation({"spec": plain, "normalisation": (0.5, 2)}) == ((0.5,) * 3, (2.0,) * 3)
    with pytest.raises(InputError, match="normalisation= takes"):
        normalisation({"spec": plain, "normalisation": "imagenet"})


def test_torchvisions_weights_declare_their_normalisation(monkeypatch):
    import torchvision

    state = torchvision.models.squeezenet1_1().state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    model = build_network("torchvision.models:squeezenet1_1,weights=DEFAULT")
    assert (model.normalisation, model.untrainable_because) == (IMAGENET, None)


def test_what_the_user_froze_stays_frozen():
    def frozen():
        network = plain()
        network[0].requires_grad_(False)
        network[1].eval()
        return network

    model = build_network(frozen, "se").eval().train()
    model(torch.rand(2, 1, 8, 8)).sum().backward()
    conv, norm, relu = model.backbone.network[:3]
    assert (conv.weight.grad, norm.training, int(norm.num_batches_tracked)) == (None, False, 0)
    assert relu.training


@pytest.mark.parametrize("weights_are_frozen", [False, True])
def test_a_whole_model_in_eval_mode_freezes_only_norms_with_frozen_weights(weights_are_frozen):
    model = build_network(lambda: plain().eval().requires_grad_(not weights_are_frozen)).train()
    assert model.backbone.network[1].training != weights_are_frozen


def test_a_pretrained_network_keeps_its_weights(hub_weights, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    spec = "timm:resnet18.a1_in1k,pretrained=True"
    model = build_network(spec, "se", signature=TEN_CLASSES, size=(32, 32))
    state = model.backbone.network.state_dict()
    assert all(torch.equal(state[key], w) for key, w in hub_weights.items() if "fc." not in key)
    assert (model.normalisation, model(torch.rand(2, 3, 32, 32)).shape) == (IMAGENET, (2, 10))


def test_an_smp_encoder_declares_its_normalisation(tmp_path, monkeypatch):
    """The two files that it asks the hub for are made here."""
    save_file(smp.encoders.get_encoder("resnet18").state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}')
    monkeypatch.setattr(
        smp.encoders, "hf_hub_download", lambda _, filename, **__: tmp_path / filename
    )
    model = build_network("segmentation_models_pytorch:Linknet,encoder_name=resnet18")
    assert model.normalisation == ((0.1, 0.2, 0.3), (1, 2, 3))
