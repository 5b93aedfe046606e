"""Public networks, unedited: each is counted with SE at its own size, and takes a training step."""

import gc
from functools import partial

import pytest
import segmentation_models_pytorch as smp
import timm
import torch
from monai.networks import nets
from torch.utils.flop_counter import FlopCounterMode

from fambench import BlockSpec, InputError
from fambench.checking.subjects import counted_network
from fambench.networks.probing.copying import copy_of
from fambench.networks.spec import NetworkSpec
from fambench.records.task import Signature

pytestmark = pytest.mark.target
NONE, SE = BlockSpec.parse("none"), BlockSpec.parse("se")
CLASSES = 3
MAX_MACS_FOR_A_BATCH_OF_TWO = 30e9
# A small model of each family of timm 1.0.32. A newer family is represented by its first model.
SMALL_TIMM_MODELS = """
    beit_base_patch16_224 halonet_h1 mobileone_s0 cait_xxs24_224 coat_tiny convit_tiny
    convmixer_768_32 convnext_atto_rms cpubone_nano crossvit_tiny_240 csatv2 cs3darknet_focus_s
    cspnext_tiny davit_tiny deepseek_vit_412m deit_tiny_patch16_224 densenet121 dla46x_c dpn48b
    edgenext_xx_small efficientformer_l1 efficientformerv2_s0 mobilenetv2_035 efficientvim_m1
    efficientvit_b0 efficientvit_m0 emo_1m eva02_tiny_patch14_224 fasternet_t0 fastvit_t8
    focalnet_tiny_srf gcvit_xxtiny gemma4_vit_167m ghostnet_050 hardcorenas_b hgnetv2_b0
    hiera_tiny_224 sam2_hiera_tiny hrnet_w18_small iformer_t inception_next_atto
    inception_resnet_v2 inception_v3 inception_v4 lcnetv2_small levit_128s lowformer_b0
    mambaout_femto maxvit_pico_rw_256 poolformer_s12 gmlp_ti16_224 mobilenetv3_small_050
    mobilenetv5_base mobilevit_xxs mvitv2_tiny naflexvit_base_patch16_parfac_gap nasnetalarge
    nest_tiny nextvit_small nf_regnet_b0 pit_ti_224 pnasnet5large pvt_v2_b0 qwen3_vit_88m
    rdnet_tiny regnetx_002 repghostnet_050 repvit_m1 res2next50 resnest14d resnet10t resnetv2_18
    rexnet_100 selecsls42 legacy_seresnet18 sequencer2d_s shvit_s1 skresnet18 starnet_s050
    swiftformer_xs swin_tiny_patch4_window7_224 swinv2_tiny_window16_256 swinv2_cr_tiny_224
    tiny_vit_5m_224 tinynext_t tnt_s_legacy_patch16_224 tresnet_m twins_svt_small vgg11
    visformer_tiny vit_tiny_patch16_224 vit_tiny_r_s16_p8_224 vit_srelpos_small_patch16_224
    samvit_base_patch16_224 vitamin_small_224 volo_d1_224 ese_vovnet19b_slim_dw legacy_xception
    xception41p xcit_nano_12_p8_224
"""
SMP_OPTIONS = {"DPT": {"encoder_name": "tu-vit_tiny_patch16_224"}}
LEVELS = {"channels": (8, 16, 32), "strides": (2, 2)}
VOLUME = (32, 32, 32)


def dints(in_channels, num_classes):
    space = nets.TopologyInstance(channel_mul=0.25, num_blocks=3, num_depths=2)
    return nets.DiNTS(space, in_channels, num_classes)


# Not here: VISTA3D, which segments what it is prompted with, and HyenaNDUNETR, which needs a
# further package.
MONAI = {
    "AHNet": ({"psp_block_num": 0}, VOLUME),
    "AttentionUnet": (LEVELS, VOLUME),
    "BasicUNet": ({}, VOLUME),
    "BasicUNetPlusPlus": ({"deep_supervision": True}, VOLUME),
    "DAF3D": ({"output_key": 8}, VOLUME),
    "DiNTS": ({"spec": dints}, VOLUME),
    "DynUNet": (
        {
            "kernel_size": [3] * 4,
            "strides": [1, 2, 2, 2],
            "upsample_kernel_size": [2] * 3,
            "deep_supervision": True,
        },
        VOLUME,
    ),
    "FlexibleUNet": ({"backbone": "efficientnet-b0"}, (64, 64)),
    "HighResNet": ({}, VOLUME),
    "HoVerNet": (
        {"np_out_channels": CLASSES, "decoder_padding": True, "output_key": "nucleus_prediction"},
        (256, 256),
    ),
    "MedNeXt": ({"init_filters": 8, "deep_supervision": True}, VOLUME),
    "Quicknat": ({"num_filters": 16}, (64, 64)),
    "SegResNet": ({}, VOLUME),
    "SegResNetDS": ({"init_filters": 8, "dsdepth": 3}, VOLUME),
    "SegResNetDS2": ({"init_filters": 8, "output_key": 1}, VOLUME),
    "SegResNetVAE": ({"input_image_size": VOLUME}, VOLUME),
    "SwinUNETR": ({"feature_size": 12}, (64, 64, 64)),
    "UNet": (LEVELS, VOLUME),
    "UNETR": ({"hidden_size": 96, "mlp_dim": 192}, VOLUME),
    "VNet": ({}, VOLUME),
}


def timm_models():
    for family in timm.list_modules():
        models = timm.list_models(module=family)
        name = next((each for each in SMALL_TIMM_MODELS.split() if each in models), models[0])
        size = tuple(timm.models.get_pretrained_cfg(name).input_size[1:])
        yield f"timm:{name}", Signature(in_channels=3, outputs=CLASSES, is_dense=False), size


def smp_models():
    for factory in smp.MODEL_ARCHITECTURES_MAPPING.values():
        options = SMP_OPTIONS.get(factory.__name__, {"encoder_name": "resnet18"})
        spec = {"spec": factory, "encoder_weights": None, **options}
        yield spec, Signature(in_channels=3, outputs=CLASSES), (224, 224)


def monai_models():
    for name, (options, size) in MONAI.items():
        spec = {"spec": getattr(nets, name), "name": name, **options}
        yield spec, Signature(spatial_dims=len(size), outputs=CLASSES), size


def macs_by_torch(counted):
    device = "meta" if counted.counts.counted_on == "shapes" else "cpu"
    model = copy_of(counted.model, lambda tensor: tensor.detach().to(device)).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(counted.inputs[0].to(device))
    return counter.get_total_flops() // 2


def take_a_step(model, shape, signature):
    if model.untrainable_because:
        raise InputError(model.untrainable_because)
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    logits = model.train()(torch.rand(shape))
    assert logits.shape == (shape[0], CLASSES, *(shape[2:] if signature.is_dense else ()))
    loss = torch.nn.functional.cross_entropy(
        logits, torch.randint_like(logits[:, 0], CLASSES).long()
    )
    loss.backward()
    optimiser.step()
    assert loss.isfinite()
    for name, site in model.sites().items():
        assert all(weight.grad is not None for weight in site.parameters()), name


def test_public_networks(target):
    models = [*timm_models(), *smp_models(), *monai_models()]
    refused, crashed, miscounted = {}, {}, {}
    for spec, signature, size in models:
        network, image = NetworkSpec.parse(spec), (signature.in_channels, *size)
        count = partial(counted_network, network, shape=(1, *image), width=1.0, signature=signature)
        try:
            bare = count(NONE)
            ours, theirs = bare.counts.macs, macs_by_torch(bare)
            if ours != theirs:
                miscounted[network.name] = f"{ours:,} MACs, and {theirs:,} by torch's counter"
            del bare
            with_se = count(SE)
            assert with_se.counts.macs > ours
            batch = 2 if ours < MAX_MACS_FOR_A_BATCH_OF_TWO else 1
            take_a_step(with_se.model, (batch, *image), signature)
        except InputError as error:
            refused[network.name] = str(error)
        except Exception as error:
            crashed[network.name] = repr(error)
        with_se = None
        gc.collect()
    for name, reason in [*refused.items(), *crashed.items(), *miscounted.items()]:
        print(f"{name}: {reason}")
    share = 1 - (len(refused) + len(crashed)) / len(models)
    target(
        f"Of {len(models)} public networks, counted and trained with SE",
        100 * share,
        at_least=95,
        unit="%",
    )
    target(f"Failures without advice ({', '.join(crashed)})", len(crashed), at_most=0)
    target(f"MACs unlike torch's counter ({', '.join(miscounted)})", len(miscounted), at_most=0)
