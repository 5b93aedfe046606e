"""Timing in several fresh processes, and noticing others on the machine."""

import os
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats

from fambench.execution.job import Conditions, Forecast, Job, Sittings
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.records.results import Cell
from fambench.records.timing import STUDENT, TimingGroup, Timings, Workload
from fambench.storage.store import Store
from fambench.timing.disturbance import gpu_has_others


def in_processes(ratios, generator):
    parts = [
        Timings(
            device="cpu",
            wall_ms={"a": [1.0] * 20, "b": list(ratio * np.exp(generator.normal(0, 0.01, 20)))},
        )
        for ratio in ratios
    ]
    return Timings.of_processes(parts).ratio("b", "a")


def test_intervals_of_repeated_runs_overlap_when_processes_differ_and_the_machine_drifts():
    generator = np.random.default_rng(0)
    drifts = generator.normal(0, 0.05, 150)
    runs = [in_processes(8 * np.exp(generator.normal(d, 0.1, 4)), generator) for d in drifts]
    apart = [a.low > b.high or b.low > a.high for index, a in enumerate(runs) for b in runs[:index]]
    assert np.mean(apart) <= 0.02
    assert pytest.approx(stats.t.ppf(0.975, range(1, 10)), abs=1e-3) == STUDENT


def job_for(key, subject, work):
    def as_group(context):
        timings = Timings(device="cpu", wall_ms={"seen": [work(context)]})
        return TimingGroup(
            workload=Workload(shape=(1,)), variants=[], timings=timings, absences=context.excluded
        )

    sittings, patience = Sittings(3, TimingGroup.of_processes, subject), Conditions(hang_seconds=3)
    return Job(
        Cell(key=key, kind="time"),
        "time",
        as_group,
        lambda: Forecast(1),
        "device alone",
        patience,
        company=9,
        sittings=sittings,
    )


def test_each_sitting_has_a_process_that_ran_nothing_of_another_subject(tmp_path):
    def calls_before(_):
        sys.calls = getattr(sys, "calls", -1) + 1
        return sys.calls

    def hanging_variant(context):
        if "slow" not in context.excluded:
            context.blame("slow")
            time.sleep(600)
        return os.getpid()

    works = {
        "a": calls_before,
        "a2": calls_before,
        "b": calls_before,
        "c": hanging_variant,
        "d": lambda _: os.abort(),
    }
    store = Store(tmp_path)
    with Pool(store, ["cpu"], Progress(quiet=True)) as pool:
        pool.run([job_for(key, key[0], work) for key, work in works.items()])
    seen = {key: store.read_outcome(key).result.timings.samples("seen") for key in list(works)[:4]}
    assert [seen[key] for key in ("a", "a2", "b")] == [[0] * 3, [1] * 3, [0] * 3]
    assert len(set(seen["c"])) == 3
    assert "No progress for 3 s" in store.read_outcome("c").failures["slow"].reason
    assert "SIGABRT" in store.read_outcome("d").absence.reason


@pytest.mark.parametrize(
    ("listed", "is_shared"),
    [
        ([os.getpid()], False),
        ([os.getpid(), os.getppid()], False),
        ([os.getpid(), 10**7], True),
        ([10**7], False),
        ([10**7, 10**7 + 1], True),
    ],
)
def test_another_process_on_the_card_withholds_verdicts(monkeypatch, listed, is_shared):
    for name, stand_in in {
        "pynvml.nvmlInit": lambda: None,
        "pynvml.nvmlDeviceGetHandleByUUID": lambda uuid: uuid,
        "pynvml.nvmlDeviceGetComputeRunningProcesses": lambda card: [
            SimpleNamespace(pid=pid) for pid in listed if card == "GPU-7"
        ],
        "torch.cuda.synchronize": lambda _: None,
        "torch.cuda.get_device_properties": lambda _: SimpleNamespace(uuid=7),
    }.items():
        monkeypatch.setattr(name, stand_in)
    found = gpu_has_others(torch.device("cuda"))
    timings = Timings(device="cuda", wall_ms={"a": [1] * 6, "b": [2] * 6}, gpu_was_shared=found)
    assert timings.ratio("b", "a").verdict == ("unresolved" if is_shared else "slower")
