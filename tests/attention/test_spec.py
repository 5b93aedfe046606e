"""Loading users' blocks."""

from functools import partial

import pytest
import torch
from torch import nn

from fambench import SE, BlockSpec, InputError

BLOCK = """
from torch import nn
{imports}

class Mine(nn.Module):
    def __init__(self, channels, reduction=2, kernel=(1, 1)):
        super().__init__()
        self.width, self.kernel = channels // reduction * FACTOR, kernel
"""


def write_block(folder, factor, imports="from helpers import FACTOR"):
    folder.mkdir(exist_ok=True, parents=True)
    (folder / "helpers.py").write_text(f"FACTOR = {factor}\n")
    (folder / "block.py").write_text(BLOCK.format(imports=imports))
    return f"{folder / 'block.py'}:Mine"


@pytest.mark.parametrize(
    ("typed", "name"),
    [("SENet", "se"), ("FAM", "fam"), ("NonLocal", "non-local"), ("fam_released", "fam-released")],
)
def test_other_spellings(typed, name):
    assert BlockSpec.parse(typed).name == name


@pytest.mark.parametrize("imports", ["from helpers import FACTOR", "from .helpers import FACTOR"])
def test_siblings_of_two_folders_do_not_mix(tmp_path, imports):
    first, second = (BlockSpec.parse(write_block(tmp_path / f"f{n}", n, imports)) for n in (1, 3))
    assert [spec.build(8).width for spec in (first, second, first)] == [4, 12, 4]


def test_editing_a_sibling_changes_the_fingerprint_and_the_code(tmp_path):
    before = BlockSpec.parse(write_block(tmp_path, 1))
    fingerprint = before.fingerprint
    after = BlockSpec.parse(write_block(tmp_path, 2))
    assert (after.fingerprint != fingerprint, after.build(8).width) == (True, 8)
    with pytest.raises(InputError, match="edited during the run"):
        before.require_unchanged()
    assert before.build(8).width == 4


def test_code_reached_through_sys_path_is_in_the_fingerprint(tmp_path, monkeypatch):
    (tmp_path / "far").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "far")
    spec, fingerprints = (
        write_block(tmp_path / "near", 1, "from faraway import f\nFACTOR = 1"),
        set(),
    )
    for body in ("1", "22"):
        (tmp_path / "far" / "faraway.py").write_text(f"def f(): return {body}")
        fingerprints.add(BlockSpec.parse(spec).fingerprint)
    assert len(fingerprints) == 2


def test_moving_or_renaming_keeps_the_fingerprint(tmp_path):
    here, there = write_block(tmp_path / "a", 1), write_block(tmp_path / "b", 1)
    assert BlockSpec.parse(here).fingerprint == BlockSpec.parse(f"{there},name=Other").fingerprint
    assert BlockSpec.parse(here).fingerprint != BlockSpec.parse(f"{here},reduction=4").fingerprint


def test_options_reach_the_block_and_its_name(tmp_path):
    spec = BlockSpec.parse(f"{write_block(tmp_path, 1)}, kernel=(3, 5),reduction=4")
    assert spec.name == "Mine (kernel=[3, 5], reduction=4)"
    assert (spec.build(8).width, spec.build(8).kernel) == (2, (3, 5))
    assert BlockSpec.parse({"spec": "se", "name": "SE/4", "reduction": 4}).resolved_options() == {
        "reduction": 4,
        "min_hidden": 1,
    }


def test_only_narrowed_networks_get_a_wider_bottleneck():
    assert BlockSpec.parse("se").build(8, narrowed=True).mlp[0].out_features == 4
    assert BlockSpec.parse("se,min_hidden=2").build(8, narrowed=True).mlp[0].out_features == 2
    assert BlockSpec.parse(SE).build(8, narrowed=True).mlp[0].out_features == 4
    assert BlockSpec.parse(SE).build(8).mlp[0].out_features == 1


def holding(**seen):
    module = nn.Identity()
    module.seen = seen
    return module


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (lambda kernel_size=7: holding(kernel_size=kernel_size), {"kernel_size": 7}),
        (lambda n, hidden_dim=5: holding(n=n, hidden_dim=hidden_dim), {"n": 24, "hidden_dim": 5}),
        (lambda in_planes=512: holding(in_planes=in_planes), {"in_planes": 24}),
        (lambda inp, oup: holding(inp=inp, oup=oup), {"inp": 24, "oup": 24}),
        (lambda k=3, channels=None: holding(k=k, channels=channels), {"k": 3, "channels": 24}),
        (lambda *, dim: holding(dim=dim), {"dim": 24}),
    ],
)
def test_the_channel_count_goes_only_where_it_is_wanted(factory, expected):
    assert BlockSpec.parse(factory).build(24).seen == expected


def test_a_class_without_init_and_a_lazy_block_build():
    class Halve(nn.Module):
        def forward(self, x):
            return x / 2

    assert BlockSpec.parse(Halve).build(4)(torch.ones(1)).item() == 0.5
    assert BlockSpec.parse(lambda: nn.LazyBatchNorm2d()).build(5).weight.shape == (5,)


def test_a_notebook_class_is_known_by_its_code_and_globals():
    def defined(scale, body="x * SCALE"):
        namespace = {"__name__": "__main__", "nn": nn, "SCALE": scale}
        exec(f"class B(nn.Module):\n def forward(self, x): return {body}", namespace)
        return BlockSpec.parse(namespace["B"]).fingerprint

    assert defined(2) == defined(2)
    assert len({defined(2), defined(3), defined(2, "x + SCALE")}) == 3
    assert (
        BlockSpec.parse(partial(SE, reduction=2)).fingerprint
        != BlockSpec.parse(partial(SE, reduction=4)).fingerprint
    )


def test_module_paths_and_entry_points(tmp_path, monkeypatch):
    info = tmp_path / "lab-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fambench.attention]\nlab-gate = lab_blocks:Mine\n")
    (tmp_path / "lab_blocks.py").write_text(BLOCK.format(imports="FACTOR = 5"))
    monkeypatch.syspath_prepend(tmp_path)
    assert [BlockSpec.parse(s).build(2).width for s in ("Lab-Gate", "lab_blocks:Mine")] == [5, 5]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cbma", "Did you mean 'cbam'"),
        ("timm:ecca", "Did you mean 'eca'"),
        ("nowhere.py:X", "no file 'nowhere.py'"),
        ("block.py", "block.py:Name"),
        ("block.py:Mien", "Did you mean 'Mine'"),
        ("block.py:Mine,reducton=4", "Did you mean 'reduction'"),
        ("broken.py:X", r"ZeroDivisionError.* at broken.py:2: `1 / 0`"),
        ("unclosed.py:X", r"unclosed.py, line 1"),
        ("unet", "whole network.*--network"),
        ("timm:resnet18", "whole network.*--network"),
        ("se,sites=a||b", "joined by"),
        ("none,sites=encoder", "no option but replace"),
        ("se,name=(floor)", "not start with"),
        (SE(4), "class SE.*not an instance"),
    ],
)
def test_a_wrong_spec_says_what_is_wrong(tmp_path, monkeypatch, spec, message):
    write_block(tmp_path, 1)
    (tmp_path / "broken.py").write_text("\n1 / 0")
    (tmp_path / "unclosed.py").write_text("x = (")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        BlockSpec.parse(spec).require_known_options()


def test_a_reduction_leaves_a_hidden_width_of_four_in_narrowed_networks():
    def textbook(channel, reduction=16, ratio=2, rate=3):
        return nn.Sequential(
            nn.Conv2d(channel, channel // reduction, 1),
            nn.Conv2d(channel // reduction, channel * ratio, 3, padding=rate, dilation=rate),
        )

    spec = BlockSpec.parse(textbook)
    widths = [spec.build(channels, narrowed=True)[0].out_channels for channels in (4, 8, 48, 128)]
    assert (widths, spec.build(32)[0].out_channels) == ([4, 4, 4, 8], 2)
    last = spec.build(4, narrowed=True)[1]
    assert (last.out_channels, last.dilation) == (8, (3, 3))
    assert spec.resolved_options(narrowed=True) == {
        "reduction": "min(16, channels // 4)",
        "ratio": 2,
        "rate": 3,
    }


def test_the_channel_count_is_not_taken_for_a_kernel_size():
    def spatial(kernel_size):
        return nn.Conv2d(2, 1, kernel_size)

    with pytest.raises(TypeError, match="kernel_size"):
        BlockSpec.parse(spatial).build(16)
    assert BlockSpec.parse({"spec": spatial, "kernel_size": 7}).build(16).kernel_size == (7, 7)
