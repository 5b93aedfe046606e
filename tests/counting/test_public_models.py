"""Public models have no unknown operator, and have the MACs that torch's counter finds.

Three of timm's run with the other tests. `-m target` runs one model of each of timm's families,
each architecture of segmentation_models_pytorch, and MONAI's networks in 2-D and 3-D.
"""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from fambench import count_ops
from fambench.counting.borrowing import borrowed, shape_only
from fambench.counting.shapes import ShapeMode

SMALLEST_FIRST = "atto femto pico nano xxs xxt tiny _xs _t0 _b0 _s0 _a0 small _t _s 18 26 50 base"


def faults_in(model, shape):
    x = torch.empty(shape, device="meta")
    counts = count_ops(model, x)
    with borrowed(model, x, shape_only), torch.no_grad(), ShapeMode():  # noqa: SIM117
        with FlopCounterMode(display=False) as counter:
            model(x)
    excess_flops = counter.get_total_flops() - 2 * counts.macs
    return counts.unknown | ({"excess_flops": excess_flops} if excess_flops else {})


def faults_in_timm(name):
    with torch.device("meta"):
        model = pytest.importorskip("timm").create_model(name)
    return faults_in(model, (1, *model.default_cfg["input_size"]))


@pytest.mark.parametrize("name", ["fbnetv3_b", "swin_tiny_patch4_window7_224", "sequencer2d_s"])
def test_a_convolutional_an_attending_and_a_recurrent_model(name):
    assert faults_in_timm(name) == {}


@pytest.mark.target
def test_each_family_of_timm():
    def size(name):
        hints = SMALLEST_FIRST.split()
        return next((i for i, hint in enumerate(hints) if hint in name), len(hints)), len(name)

    timm = pytest.importorskip("timm")
    families = filter(None, (timm.list_models(module=each) for each in timm.list_modules()))
    found = {name: faults_in_timm(name) for name in (min(each, key=size) for each in families)}
    assert len(found) > 80
    assert {name: faults for name, faults in found.items() if faults} == {}


@pytest.mark.target
def test_each_architecture_of_smp():
    for architecture in pytest.importorskip("segmentation_models_pytorch")._MODEL_ARCHITECTURES:
        takes_tokens = architecture.__name__ == "DPT"
        encoder, side = ("tu-vit_tiny_patch16_224", 224) if takes_tokens else ("resnet18", 256)
        with torch.device("meta"):
            model = architecture(encoder_name=encoder, encoder_weights=None)
        assert faults_in(model, (1, 3, side, side)) == {}, architecture


@pytest.mark.target
@pytest.mark.parametrize("dims", [2, 3])
def test_networks_of_monai(dims):
    nets, size = pytest.importorskip("monai.networks.nets"), (128, 128, 64)[:dims]
    swin = nets.SwinUNETR(1, 2, spatial_dims=dims)  # it reads values as it is built
    with torch.device("meta"):
        models = [
            nets.UNet(dims, 1, 2, (8, 16, 32), (2, 2), num_res_units=2),
            nets.BasicUNet(dims),
            nets.BasicUNetPlusPlus(dims),
            nets.AttentionUnet(dims, 1, 2, (8, 16, 32), (2, 2)),
            nets.DynUNet(dims, 1, 2, [3] * 4, [1, 2, 2, 2], [2] * 3),
            nets.SegResNet(dims),
            nets.SegResNetDS(dims),
            nets.SegResNetVAE(size, spatial_dims=dims),
            nets.VNet(dims),
            nets.UNETR(1, 2, size, spatial_dims=dims),
            nets.HighResNet(dims),
            nets.FlexibleUNet(1, 2, "efficientnet-b0", spatial_dims=dims),
            nets.MedNeXt(dims),
            nets.AHNet(spatial_dims=dims),
            nets.DenseNet121(dims, 1, 2),
            nets.SEResNet50(spatial_dims=dims, in_channels=1),
        ]
    for model in swin, *models:
        assert faults_in(model, (1, 1, *size)) == {}, type(model)
