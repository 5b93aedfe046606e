"""The outside counters, and our shortcuts to them."""

import sys
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib.metadata import version

import pytest
import torch
from torch import nn

from fambench import BlockSpec, build_network, count_ops
from fambench.counting.distributions import distribution_of
from fambench.counting.peers import count_with_peers
from fambench.measures.count import count_block, count_network
from fambench.measures.planner import Subject
from fambench.networks.spec import NetworkSpec
from tests.counting.usual_calls import usual_counts


def peers(module, *inputs):
    return count_with_peers(module, inputs, count_ops(module, *inputs))


@pytest.mark.parametrize("network", NetworkSpec.built_in)
def test_shortcuts_equal_the_usual_calls(network):
    shape, block = (1, 1, 70, 90), "cbam" if network == "deeplabv3plus" else "fam"
    ours = count_network(
        None, NetworkSpec.parse(network), Subject(BlockSpec.parse(block)), (shape, 0.25, None), True
    )
    usual = usual_counts(build_network(network, block, 0.25), torch.rand(shape), torch.rand(shape))
    assert {name: peer.value for name, peer in ours.peers.items()} == usual
    for name, peer in ours.peers.items():
        macs = peer.value // 2 if name == "torch" else peer.value
        assert sum(peer.excess_macs.values()) == macs - ours.counts.macs


@pytest.mark.parametrize("name", list(BlockSpec.built_in)[1:])
def test_every_counter_gives_a_figure_for_every_block(name):
    found = count_block(None, BlockSpec.parse(name), (1, 16, 652, 752), True).peers
    assert {peer: each.reason for peer, each in found.items() if each.value is None} == {}


def test_differences_are_put_down_to_their_operators():
    model = nn.Sequential(
        nn.ConvTranspose2d(4, 4, 2, 2, bias=False), nn.Conv2d(4, 4, 3, padding="same", bias=False)
    )
    found = peers(model, torch.rand(1, 4, 40, 40))
    assert found["thop"].excess_macs == {"transposed convolution": 3 * 4 * 4 * 2 * 2 * 40 * 40}
    assert found["fvcore"].excess_macs == {"convolution": -4 * 4 * 3 * 3 * 80 * 80}
    assert found["torch"].excess_macs == {}


def test_one_counter_failing_leaves_the_others():
    class Untraceable(nn.Conv2d):
        def forward(self, x):
            if torch.jit.is_tracing():
                raise RuntimeError("no tracing here")
            return super().forward(x)

    found = peers(Untraceable(2, 2, 1), torch.rand(1, 2, 64, 64))
    assert (found["fvcore"].value, found["fvcore"].reason) == (
        None,
        "RuntimeError: no tracing here",
    )
    assert found["torch"].value == 2 * 2 * 2 * 64 * 64


def test_real_kernels_are_back_afterwards():
    model, x = (
        nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Sigmoid()),
        torch.rand(1, 4, 64, 64),
    )
    before = model(x)
    peers(model, x)
    assert torch.equal(model(x), before)


def test_each_figure_names_its_distribution():
    found = peers(nn.ReLU(), torch.rand(1, 4))
    assert found["fvcore"].distribution == f"fvcore {version('fvcore')}"
    assert found["torch"].distribution == f"torch {version('torch')}"
    assert found["thop"].distribution.endswith(f"thop {found['thop'].version}")


def test_a_missing_thop_gives_a_reason_and_leaves_the_others(monkeypatch):
    monkeypatch.setitem(sys.modules, "thop", None)  # Python's mark for a module that is absent
    found = peers(nn.Linear(4, 2), torch.rand(1, 4))
    assert (found["thop"].value, found["thop"].distribution) == (None, None)
    assert found["thop"].reason.startswith("thop is not installed. Install fambench with its")
    assert found["torch"].value == 16


@pytest.mark.parametrize("order", [("first", "second"), ("second", "first")])
def test_of_two_distributions_of_one_file_the_later_is_named(order, tmp_path, monkeypatch):
    file = tmp_path / "contested.py"
    for name in order:
        file.write_text(f"# from {name}")
        digest = urlsafe_b64encode(sha256(file.read_bytes()).digest()).decode().rstrip("=")
        (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "RECORD").write_text(f"contested.py,sha256={digest},{file.stat().st_size}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert distribution_of(str(file), ("first", "second")).name == order[-1]
