"""What every built-in network must do."""

import pytest
import torch

from fambench import InputError, build_network, count_ops
from fambench.analysis.paper import printed
from fambench.errors import NotApplicableError
from fambench.networks.weights import steady_start
from fambench.records.task import Signature

# Sites, then parameters with none, SE, CBAM and FAM, worked out from each network's layers.
EXPECTED = {
    "fcn": (8, 19_169_025, 19_319_041, 19_319_833, 19_319_841),
    "unet": (9, 31_042_369, 31_260_481, 31_261_372, 31_261_381),
    "segnet": (16, 29_442_433, 29_742_465, 29_744_049, 29_744_065),
    "deeplabv3plus": (70, 59_338_657, 59_956_417, 59_963_347, 59_963_417),
    "pspnet": (5, 27_500_548, 27_673_604, 27_674_099, 27_674_104),
    "unetplusplus": (15, 47_174_980, 47_406_916, 47_408_401, 47_408_416),
}
TRUE_GMACS = {
    "fcn": 168.834,
    "unet": 370.834,
    "segnet": 307.961,
    "deeplabv3plus": 170.669,
    "pspnet": 313.329,
    "unetplusplus": 1041.575,
}
pytestmark = pytest.mark.parametrize("network", EXPECTED)


def test_counts_at_full_size(network):
    sites, *params = EXPECTED[network]
    image = torch.empty(1, 1, 672, 752, device="meta")
    for block, expected in zip(printed.BLOCKS, params, strict=True):
        with torch.device("meta"):
            model = build_network(network, block)
        counts = count_ops(model, image, image)
        assert (len(model.sites()), counts.params, counts.unknown) == (sites, expected, {})
        assert counts.paper_rule_macs / 1e9 == pytest.approx(
            printed.TABLE3[network, block].gmacs, rel=0.01
        )
        if block == "none":
            assert round(counts.macs / 1e9, 3) == TRUE_GMACS[network]


@torch.no_grad()
def test_logits_have_the_size_of_the_image(network):
    model = build_network(network, "fam", width=1 / 16).eval()
    for size in [(652, 752), (670, 752), (672, 752), (64, 64), (37, 91), (5, 3)]:
        image = torch.rand(1, 1, *size)
        logits = model(image, image)
        assert (logits.shape, logits.isfinite().all()) == (image.shape, True)


@pytest.mark.parametrize("block", printed.BLOCKS)
def test_every_weight_gets_a_gradient_at_batch_1(network, block):
    model, image = build_network(network, block, width=1 / 16), torch.rand(1, 1, 33, 47)
    model(image, image).mean().backward()
    assert all(
        weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters()
    )


def test_blocks_share_the_backbone_under_one_seed(network):
    def weights(block):
        torch.manual_seed(3)
        return build_network(network, block, width=1 / 16).state_dict()

    bare, with_fam = weights("none"), weights("fam")
    assert all(torch.equal(tensor, with_fam[name]) for name, tensor in bare.items())


def test_the_prior_is_needed_only_by_blocks_that_take_it(network):
    image = torch.rand(1, 1, 32, 32)
    assert build_network(network, "cbam", width=1 / 16)(image).shape == image.shape
    with pytest.raises(InputError, match="needs the shape prior"):
        build_network(network, "fam", width=1 / 16)(image)


def test_any_channels_and_outputs(network):
    model = build_network(network, "se", 1 / 16, signature=Signature(in_channels=4, outputs=3))
    assert model(torch.rand(2, 4, 33, 40)).shape == (2, 3, 33, 40)
    steady_start(model.backbone, [1.0, 2.0, 3.0])
    biases = [
        w for n, w in model.backbone.named_parameters() if n.startswith("head") and w.ndim == 1
    ]
    assert biases
    assert all(bias.tolist() == [1, 2, 3] for bias in biases)


def test_only_unet_has_a_3d_form(network):
    if network == "unet":
        assert build_network(network, width=1 / 16, size=(16, 16, 16)).backbone.spatial_dims == 3
    else:
        with pytest.raises(NotApplicableError, match="no 3-D form"):
            build_network(network, signature=Signature(spatial_dims=3))


def test_encoder_and_decoder_divide_the_sites_between_them(network):
    with torch.device("meta"):
        rules = ("se", "se,sites=encoder", "se,sites=decoder", "se,sites=encoder|decoder")
        usual, encoder, decoder, both = (
            list(build_network(network, rule, 1 / 16).sites())
            if (network, rule) != ("fcn", "se,sites=decoder")  # FCN's are all in its encoder
            else []
            for rule in rules
        )
    assert sorted(encoder + decoder) == sorted(both) == sorted(usual)
