"""Counting the full-size networks: our counter, and our shortcuts to the outside ones."""

import subprocess
import sys
from time import perf_counter

import pytest
import torch

from fambench import BlockSpec, build_network
from fambench.measures.count import count_network
from fambench.measures.planner import Subject
from fambench.networks.spec import NetworkSpec
from tests.counting.usual_calls import usual_counts

pytestmark = pytest.mark.target
IMAGE = (1, 1, 672, 752)
COUNT_ALL = """
import resource, torch
from fambench import build_network, count_ops
image = torch.empty(1, 1, 672, 752, device="meta")
for network in "fcn unet segnet deeplabv3plus pspnet unetplusplus".split():
    for block in "none se cbam fam".split():
        with torch.device("meta"):
            model = build_network(network, block)
        count_ops(model, image, image)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_all_24_networks(target):
    start = perf_counter()
    kilobytes = int(subprocess.check_output([sys.executable, "-c", COUNT_ALL]))
    target("Counting 24 networks, with imports", perf_counter() - start, at_most=10, unit="s")
    target("Counting 24 networks, peak memory", kilobytes * 1024 / 1e9, at_most=1.5, unit="GB")


def test_outside_counters_against_their_usual_calls(target):
    """On the six networks with FAM, since the usual calls on all 24 take ten minutes."""
    ours = usual = 0
    for name in NetworkSpec.built_in:
        start = perf_counter()
        counted = count_network(
            None, NetworkSpec.parse(name), Subject(BlockSpec.parse("fam")), (IMAGE, 1.0, None), True
        )
        ours += (middle := perf_counter()) - start
        expected = usual_counts(build_network(name, "fam"), torch.rand(IMAGE), torch.rand(IMAGE))
        usual += perf_counter() - middle
        assert {peer: count.value for peer, count in counted.peers.items()} == expected
    target("All five counters on six networks", ours, unit="s")
    target("Outside counters, usual calls over ours", usual / ours, at_least=10, unit="x")
