"""Checking a block before any long work."""

import pytest
import torch
from torch import nn

from fambench import BlockSpec
from fambench.checking.check import GENERAL_TRIALS, check_block, device_problem
from fambench.checking.subjects import block_peak_bytes, counted_network, require_fit, site_trials
from fambench.errors import NotApplicableError, without_folders
from fambench.networks.spec import NetworkSpec
from fambench.records.checks import Trial
from tests.networks.small import TwoLevels, plain

TEMPLATE = """import torch
from torch import nn
class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.layer = {layer}
    def forward(self, x):
        return {output}
"""


def block(tmp_path, output, layer="None"):
    (tmp_path / "mine.py").write_text(TEMPLATE.format(layer=layer, output=output))
    return BlockSpec.parse(f"{tmp_path / 'mine.py'}:Block")


@pytest.mark.parametrize(
    ("output", "layer", "message"),
    [
        ("x.mean(1, keepdim=True)", "None", "it returns 2x1x32x32 (forward, mine.py:7)"),
        ("x, x", "None", "returns a tuple"),
        ("x.mul_(2)", "None", "changes its input"),
        ("x.log()", "None", "NaN or infinity"),
        ("x - x.mean((0, 2, 3), keepdim=True)", "None", "depends on the others"),
        ("x + self.layer * x.mean(0)", "nn.Parameter(torch.zeros(1))", "depends on the others"),
        ("x * 2", "nn.Linear(2, 2)", "no gradient reaches layer.weight"),
        ("x.detach()", "None", "no gradient reaches the input"),
        ("x + (x - x).sqrt()", "None", "gradient of the input has NaN"),
        ("x * self.layer(x.mean((2, 3), keepdim=True))", "nn.BatchNorm2d(channels)", "GroupNorm"),
        ("self.layer(x)", "nn.Conv2d(64, 64, 1)", "2x4x16x16 in eval mode: RuntimeError"),
        ("x * nn.functional.interpolate(x[..., ::2, ::2], scale_factor=2)", "None", "2x48x21x47"),
        (
            "x + self.layer(x.mean((2, 3))).sum(1)[:, None, None, None]",
            "nn.Linear(channels, channels // 8)",
            "2x4x16x16 in eval mode: layer.weight has no elements",
        ),
        ("self.layer[0](x)", "[nn.Conv2d(channels, channels, 1)]", "plain container `layer`"),
        ("nn.Conv2d(x.shape[1], x.shape[1], 1)(x)", "None", "new weights at each call"),
        ("x * y", "None", "at mine.py:8: `return x * y`"),
    ],
)
def test_a_fault_is_found_with_its_case_and_place(tmp_path, output, layer, message):
    findings = check_block(block(tmp_path, output, layer), GENERAL_TRIALS).problems
    assert message in str(findings[0])
    assert str(tmp_path) not in str(findings[0])


def test_reasons_lose_their_folders_and_keep_their_arithmetic():
    text = "No file '/home/Jane Doe/ct/w.pt' for `x / 2 / n`, a/b/c or /srv/data/m.py:3"
    assert without_folders(text) == "No file 'w.pt' for `x / 2 / n`, a/b/c or m.py:3"


def test_a_zero_gradient_is_legitimate(tmp_path):
    spec = block(tmp_path, "x + 0 * self.layer(x)", "nn.Conv2d(channels, channels, 1)")
    assert check_block(spec, GENERAL_TRIALS).problems == []


def test_a_block_for_one_size_is_judged_at_that_size(tmp_path):
    spec = block(tmp_path, "x + self.layer", "nn.Parameter(torch.ones(100, 120))")
    right, wrong = Trial(shape=(1, 4, 100, 120)), Trial(shape=(1, 4, 100, 100))
    assert [finding.trial for finding in check_block(spec, [right, wrong]).problems] == [wrong]


def test_a_quadratic_block_is_not_applicable_where_it_cannot_fit():
    spec, cpu = BlockSpec.parse("non-local"), torch.device("cpu")
    require_fit(spec, [(1, 16, 32, 32)], True, cpu)
    # The scores and their softmax: two float32 tables of (652 * 752) ** 2.
    with pytest.raises(NotApplicableError, match="about 1,923 GB at 1x16x652x752"):
        require_fit(spec, [(1, 16, 652, 752)], False, cpu)


def test_memory_is_extrapolated_for_a_block_that_needs_values(tmp_path):
    spec = block(tmp_path, "x * float((x.flatten(2).mT @ x.flatten(2)).max())")
    assert block_peak_bytes(spec.build(4), (1, 4, 652, 752)) == pytest.approx(
        4 * (652 * 752) ** 2, rel=0.01
    )


@pytest.mark.parametrize(
    ("output", "is_named"),
    [
        ("x * torch.linspace(0, 1, x.shape[-1])", True),
        ("x * torch.linspace(0, 1, x.shape[-1], device=x.device)", False),
        ("x[..., torch.arange(x.shape[-1])] * torch.tensor(2.0)", False),
        ("x * float(x.max())", False),
    ],
)
def test_a_tensor_that_would_stay_on_the_cpu_is_named(tmp_path, output, is_named):
    assert ("mine.py:8" in str(device_problem(block(tmp_path, output)))) == is_named


def test_a_block_that_insists_on_enough_channels_passes_where_it_is_narrowed():
    def textbook(channels, reduction=16):
        assert channels >= reduction
        hidden = channels // reduction
        return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.Conv2d(hidden, channels, 1))

    assert check_block(BlockSpec.parse(textbook), GENERAL_TRIALS).problems == []


class Tokens(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.mix = nn.Linear(dim, dim)

    def forward(self, x):
        _batch, _tokens, _channels = x.shape
        return self.mix(x)


class ChannelsLast(Tokens):
    def forward(self, x):
        _batch, _height, _width, _channels = x.shape
        return self.mix(x)


class Masked(nn.Module):
    def forward(self, x, mask):
        return x * mask


@pytest.mark.parametrize(
    ("factory", "option", "value"),
    [
        (Tokens, "layout", "tokens"),
        (ChannelsLast, "layout", "channels-last"),
        (Masked, "prior_arg", "mask"),
    ],
)
def test_the_advice_names_an_option_that_works(factory, option, value):
    spec = BlockSpec.parse(factory)
    assert f"add ,{option}={value} " in check_block(spec, GENERAL_TRIALS).problems[0].fix
    assert check_block(spec.with_options(**{option: value}), GENERAL_TRIALS).problems == []


def test_a_block_that_needs_32_groups_is_told_to_skip_narrow_sites():
    spec, shape = BlockSpec.parse(lambda c: nn.Conv2d(c, c, 1, groups=32)), (1, 1, 32, 32)
    narrow, wide = (
        site_trials(NetworkSpec.parse(network), spec, shape, 1 / 8, modes=(False, True))
        for network in ("unet", "unet,min_channels=32")
    )
    problems = check_block(spec, narrow).problems
    assert {problem.trial.shape[1] for problem in problems} == {8, 16}
    assert all("min_channels=32" in problem.fix for problem in problems)
    assert (len(wide), check_block(spec, wide).problems) == (6, [])


def test_a_block_for_one_width_is_not_told_to_skip_sites(tmp_path):
    spec = block(tmp_path, "self.layer(x)", "nn.Conv2d(64, 64, 1)")
    assert "min_channels" not in str(check_block(spec, GENERAL_TRIALS[:2]).problems)


@pytest.mark.parametrize(
    "network", [lambda: plain(), TwoLevels, "torchvision.models:squeezenet1_1"]
)
def test_a_whole_network_is_recognised(network):
    problems = check_block(BlockSpec.parse(network), GENERAL_TRIALS).problems
    assert [problem.fix for problem in problems] == ["give it with --network"] * len(GENERAL_TRIALS)


def test_a_skip_gate_is_tried_with_the_decoders_channels():
    class Gate(nn.Module):
        def forward(self, g, x):
            return x * g.sigmoid()

    same, wider = (Trial(shape=(2, 8, 4, 4), gating_channels=count) for count in (8, 16))
    assert [p.trial for p in check_block(BlockSpec.parse(Gate), [same, wider]).problems] == [wider]


class MakingAConstant(nn.Module):
    def forward(self, x):
        return x + torch.ones(x.shape[-1])


class ReadingValues(nn.Module):
    def forward(self, x):
        return x / float(x.abs().max() + 1)


@pytest.mark.parametrize(
    ("block", "counted_on"), [(MakingAConstant, "shapes"), (ReadingValues, "real tensors")]
)
def test_each_site_is_listed_once_however_it_is_counted(block, counted_on):
    found = counted_network(NetworkSpec.parse("unet"), BlockSpec.parse(block), (1, 1, 32, 32), 0.1)
    assert (len(found.sites), found.counts.counted_on) == (9, counted_on)
