"""Whether times repeat from run to run, and whether the time gate can be trusted."""

from itertools import combinations, permutations, product

import pytest

import fambench
from fambench.analysis.regression import Tolerances, compare

pytestmark = pytest.mark.target
RUNS, SLOWED_RUNS, TOLERANCE = 15, 7, 0.25
PASSES = """
import torch


class Passes(torch.nn.Module):
    def __init__(self, channels, passes):
        super().__init__()
        self.passes = passes

    def forward(self, x):
        for _ in range(self.passes):
            gated = x * x.mean((2, 3), keepdim=True)
        return gated
"""


def timed(folder, name, passes, threads):
    """A whole run of its own, with the default time and number of processes."""
    (folder / "passes.py").write_text(PASSES)
    (folder / "blocks.toml").write_text(
        f"""
        blocks = ["se", "cbam", "fam", "passes.py:Passes,passes={passes},name=mine"]
        networks = []
        only = ["time"]
        block_shape = "1x16x326x376"
        time = {{ tuned = false, ceilings = false, threads = {threads} }}
        """
    )
    return fambench.run(folder / "blocks.toml", device="cpu", out=folder / name, quiet=True)


def time_checks(base, new):
    checks = compare(base.results, new.results, Tolerances(time=TOLERANCE))
    return [check for check in checks if check.quantity.startswith("time")]


@pytest.mark.parametrize("threads", [1, 2])
def test_identical_code(machine, threads, target, tmp_path):
    runs = [timed(tmp_path, f"run{index}", 4, threads) for index in range(RUNS)]
    where = f"{machine}, {threads} thread(s)"
    ratios = [run.timings.dropna(subset="latency_ratio") for run in runs]
    apart = [
        is_apart
        for one, other in combinations(ratios, 2)
        for is_apart in (one.latency_ratio_low > other.latency_ratio_high)
        | (other.latency_ratio_low > one.latency_ratio_high)
    ]
    share = 100 * sum(apart) / len(apart)
    target(f"Of {len(apart)} pairs of intervals, apart, {where}", share, at_most=2, unit="%")
    widths = [(each.latency_ratio_high / each.latency_ratio_low).median() for each in ratios]
    target(f"A typical interval, high over low, {where}", sorted(widths)[RUNS // 2], unit="x")

    gates = [time_checks(*pair) for pair in permutations(runs, 2)]
    for what, status, most in (("failed", "regressed", 1), ("put off by load", "disturbed", 100)):
        share = 100 * sum(any(c.status == status for c in gate) for gate in gates) / len(gates)
        target(f"Of {len(gates)} gates on identical code, {what}, {where}", share, at_most=most)

    if machine == "idle":
        slowed = [timed(tmp_path, f"slow{index}", 6, threads) for index in range(SLOWED_RUNS)]
        caught = [
            any(c.status == "regressed" and c.subject.endswith("mine") for c in time_checks(*pair))
            for pair in product(runs, slowed)
        ]
        share = 100 * sum(caught) / len(caught)
        target(f"Of {len(caught)} slowdowns by half, caught, {where}", share, at_least=90, unit="%")
