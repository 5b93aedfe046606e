"""The timer, on a made-up clock, so that no test depends on the machine's speed."""

from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from fambench import InputError, time_calls
from fambench.records.timing import Ratio, Timings, median_interval
from fambench.timing import clocks, sampling
from fambench.timing.device import resolve_device
from fambench.timing.memory import peak_bytes


class Clock:
    def __init__(self):
        self.seconds, self.noise = 0.0, np.random.default_rng(0)

    def work(self, ms, jitter=0.0, slowdown=lambda seconds: 1):
        def call():
            self.seconds += (
                ms / 1e3 * np.exp(jitter * self.noise.standard_normal()) * slowdown(self.seconds)
            )

        return call


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(sampling, "perf_counter", lambda: clock.seconds)
    monkeypatch.setattr(clocks, "perf_counter_ns", lambda: round(clock.seconds * 1e9))
    return clock


def test_the_ratio_survives_a_drift_that_is_flagged(clock):
    def heating(seconds):
        return 1 + seconds

    timings = time_calls(
        {"a": clock.work(5, 0.03, heating), "b": clock.work(5.5, 0.03, heating)}, 2, "cpu"
    )
    ratio = timings.ratio("b", "a")
    assert ratio.low < 1.1 < ratio.high
    assert (ratio.verdict, timings.ratio("a", "b").verdict, timings.drifted) == (
        "slower",
        "faster",
        True,
    )


def test_a_slow_start_is_not_sampled(clock):
    cold = clock.work(1, slowdown=lambda seconds: 5 if seconds < 0.08 else 1)
    assert max(time_calls({"a": cold}, 1, "cpu").wall_ms["a"]) == pytest.approx(1)


def test_sampling_ends_when_tight_or_spent_but_never_before_six_rounds(clock):
    steady = time_calls({"a": clock.work(2), "b": clock.work(2)}, 1, "cpu")
    assert (len(steady.wall_ms["a"]), steady.ratio("b", "a").verdict) == (48, "same")
    start = clock.seconds
    time_calls({"a": clock.work(2, 0.5), "b": clock.work(2, 0.5)}, 1, "cpu")
    assert clock.seconds - start == pytest.approx(1, abs=0.05)
    assert len(time_calls({"a": clock.work(9000)}, 1, "cpu").wall_ms["a"]) == 6


def test_intervals_keep_their_coverage_despite_early_stopping(clock):
    calls = {"a": clock.work(4, 0.02), "b": clock.work(4, 0.02)}
    ratios = [time_calls(calls, 2, "cpu").ratio("b", "a") for _ in range(300)]
    assert sum(r.low <= 1 <= r.high for r in ratios) >= 0.93 * 300


@given(st.integers(6, 3000))
def test_the_interval_is_the_narrowest_that_the_sign_test_allows(count):
    found = median_interval(range(count))
    assert found.low == count - 1 - found.high
    assert 2 * binom.cdf(found.low, count, 0.5) <= 0.05 < 2 * binom.cdf(found.low + 1, count, 0.5)


@given(st.integers(2, 9))
def test_orders_are_balanced(count):
    orders = list(islice(sampling.balanced_orders(list(range(count))), 2 * count))
    places = Counter(pair for order in orders for pair in enumerate(order))
    neighbours = Counter(pair for order in orders for pair in pairwise(order))
    assert (len(places), set(places.values())) == (count**2, {2})
    assert (len(neighbours), set(neighbours.values())) == (count * (count - 1), {2})


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.99, 1.01, "same"),
        (1.001, 1.019, "same"),
        (1.01, 1.03, "slower"),
        (0.9, 0.99, "faster"),
        (0.97, 1.01, "unresolved"),
    ],
)
def test_verdicts(low, high, verdict):
    assert Ratio(value=(low + high) / 2, low=low, high=high).verdict == verdict


def test_median_spread_and_an_unknown_name():
    timings = Timings(device="cpu", wall_ms={"fam": [1, 2, 3, 4, 5, 6, 100]})
    assert (timings.median_ms("fam"), timings.spread_ms("fam")) == (4, 3)
    with pytest.raises(InputError, match="Did you mean 'fam'"):
        timings.median_ms("fan")


def test_peak_memory_counts_what_is_held_at_once(device):
    x = torch.ones(2**18, device=device)
    assert peak_bytes(lambda: x.exp().exp().exp().exp(), device) == 2 * x.nbytes


def test_cuda_is_never_swapped_for_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # as with a driver that is too old
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto").type == "cpu"
    with pytest.raises(InputError, match="can use 0 CUDA GPUs"):
        time_calls({"a": print}, device="cuda")
    with pytest.raises(InputError, match="need a CUDA device"):
        time_calls({"a": print}, cold_cache=True)


@pytest.mark.parametrize(("waited", "verdict"), [(0.5, "slower"), (1.2, "unresolved")])
def test_a_process_starved_of_cores_gets_no_verdict(waited, verdict):
    timings = Timings(device="cpu", wall_ms={"a": [1] * 6, "b": [9] * 6}, waited_share=waited)
    assert timings.ratio("b", "a").verdict == verdict
