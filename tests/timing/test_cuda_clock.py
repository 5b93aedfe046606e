"""Queued GPU work must be inside each sample."""

from types import SimpleNamespace

import pytest
import torch

from fambench import time_calls
from fambench.timing import clocks

SPIN_CYCLES = 50_000_000  # over 10 ms at any clock under 5 GHz, though its launch returns at once


def test_the_clock_is_read_only_after_synchronizing(monkeypatch):
    log = []

    def noting(name, result=None):
        return lambda *_, **__: log.append(name) or result

    event = SimpleNamespace(record=noting("event"), elapsed_time=lambda _: 7.0)
    monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)
    monkeypatch.setattr(torch.cuda, "synchronize", noting("sync"))
    monkeypatch.setattr(clocks, "perf_counter_ns", noting("clock", 0))
    clock = clocks.CudaClock(torch.device("cuda"), cold_cache=False)
    clock.filler = SimpleNamespace(zero_=noting("flush"))
    assert clock.sample(noting("work"), 1) == (0, 7)
    assert log == ["flush", "sync", "clock", "event", "work", "event", "sync", "clock"]


@pytest.mark.cuda
@pytest.mark.parametrize("options", [{}, {"cold_cache": True}, {"cuda_graph": True}])
def test_queued_work_is_included(options):
    x = torch.ones(1, device="cuda")
    calls = {"spin": lambda: torch.cuda._sleep(SPIN_CYCLES), "tiny": x.neg_}
    timings = time_calls(calls, 0.5, "cuda", **options)
    assert min(timings.wall_ms["spin"]) > 10
    assert timings.median_event_ms("spin") == pytest.approx(timings.median_ms("spin"), rel=0.1)
    assert timings.ratio("tiny", "spin").high < 0.5


def test_the_pytest_benchmark_fixture(benchmark_block, benchmark, device):
    block, x = torch.nn.Conv2d(2, 2, 1).to(device), torch.rand(1, 2, 4, 4, device=device)
    benchmark._max_time = 0.01
    gradients = benchmark_block(block, x, mode="forward+backward")
    assert [g.shape for g in gradients] == [x.shape, block.weight.shape, block.bias.shape]
    assert benchmark.extra_info["mode"] == "forward+backward"
