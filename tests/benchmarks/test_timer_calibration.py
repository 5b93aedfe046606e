"""How often the timer is wrong about work whose true ratio is known."""

import numpy as np
import pytest
import torch
from pytest_benchmark.fixture import BenchmarkFixture
from torch.utils.benchmark import Timer

from fambench import time_calls

pytestmark = pytest.mark.target
TRIALS, PEER_TRIALS = 200, 30


FEATURES, GATE, OUT = torch.rand(16, 128, 128), torch.rand(16, 1, 1), torch.empty(16, 128, 128)


def work(passes):
    """Gating a map on torch's usual threads. It allocates nothing, so each pass costs the same."""

    def call():
        for _ in range(passes):
            torch.mul(FEATURES, GATE, out=OUT)

    return call


def ratios(passes, seconds, trials=TRIALS):
    return [
        time_calls({"a": work(20), "b": work(passes)}, seconds, "cpu").ratio("b", "a")
        for _ in range(trials)
    ]


def test_identical_work(machine, target):
    found = ratios(20, 0.25)
    wrong = sum(ratio.verdict in ("faster", "slower") for ratio in found)
    target(f"Identical work called faster or slower, {machine}", wrong, at_most=16, unit="of 200")
    covered = sum(ratio.low <= 1 <= ratio.high for ratio in found)
    target(f"Intervals that hold the true ratio, {machine}", covered, at_least=184, unit="of 200")


def test_five_percent_more_work(machine, target):
    slower = sum(ratio.verdict == "slower" for ratio in ratios(21, 2))
    target(f"5% more work called slower, {machine}", slower, at_least=180, unit="of 200")


def by_torch(call):
    timer = Timer("call()", globals={"call": call}, num_threads=torch.get_num_threads())
    return timer.blocked_autorange(min_run_time=0.5).median


def by_pytest_benchmark(call, request):
    session = request.config._benchmarksession
    fixture = BenchmarkFixture(
        request.node,
        add_stats=lambda _: None,
        logger=session.logger,
        warner=print,
        disabled=False,
        **session.options | {"max_time": 0.5},
    )
    fixture(call)
    return fixture.stats.stats


@pytest.mark.parametrize("machine", ["loaded"], indirect=True)
def test_error_against_other_timers(machine, target, request):
    """Each gets one second for a pair of identical calls, and they take turns."""
    found = {
        "ours": [],
        "torch.utils.benchmark": [],
        "pytest-benchmark's median": [],
        "pytest-benchmark's minimum": [],
    }
    for _ in range(PEER_TRIALS):
        first, second = (by_pytest_benchmark(work(20), request) for _ in range(2))
        trial = [
            ratios(20, 1, 1)[0].value,
            by_torch(work(20)) / by_torch(work(20)),
            second.median / first.median,
            second.min / first.min,
        ]
        for values, ratio in zip(found.values(), trial, strict=True):
            values.append(ratio)
    errors = {
        name: np.quantile(np.abs(np.subtract(values, 1)), 0.9) for name, values in found.items()
    }
    for name, error in errors.items():
        target(f"90th-percentile error under load, {name}", 100 * error, unit="%")
    for name in list(errors)[1:]:
        target(
            f"Our error over that of {name}", errors["ours"] / errors[name], at_most=0.25, unit="x"
        )
