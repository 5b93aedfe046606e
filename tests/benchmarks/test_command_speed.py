"""Whole commands, by the wall clock."""

import subprocess
import sys
from contextlib import suppress
from time import perf_counter, sleep

import psutil
import pytest

import fambench
from fambench import api
from fambench.execution.progress import Progress
from fambench.runs.suite import read_request
from fambench.storage.folder import RunFolder
from tests.commands import command

pytestmark = pytest.mark.target


def seconds(words, repeats=3):
    def once():
        start = perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return perf_counter() - start

    return sorted(once() for _ in range(repeats))[repeats // 2]


@pytest.fixture(scope="module")
def short_quick(tmp_path_factory):
    """The quick suite's every table and figure, with little training."""
    return fambench.run(steps=4, device="cpu", out=tmp_path_factory.mktemp("quick"), quiet=True)


def test_small_commands(target):
    target("fambench --help", seconds(command("--help")), at_most=0.3, unit="s")
    # Without unloading torch, which our command skips too.
    torch_alone = seconds([sys.executable, "-c", "import os, torch; os._exit(0)"])
    target(
        "fambench count fam, beyond importing torch",
        seconds(command("count", "fam")) - torch_alone,
        at_most=2,
        unit="s",
    )
    target("fambench check fam", seconds(command("check", "fam"), 1), unit="s")
    target("fambench time cbam fam", seconds(command("time", "cbam", "fam"), 1), unit="s")


def test_report(short_quick, target):
    target(
        "fambench report, quick",
        seconds(command("report", short_quick.folder)),
        at_most=5,
        unit="s",
    )
    target("report.html, quick", short_quick.report.stat().st_size / 1e6, at_most=5, unit="MB")


def test_resuming_and_reporting_stay_linear(short_quick, target, tmp_path):
    """Every cell is filled with a copy of its first seed's outcome, so that none has to run."""
    first = {(c.kind, c.network, c.variant): c.outcome for c in short_quick.results.cells}

    def resume(seeds):
        folder = RunFolder(tmp_path / str(seeds))
        suite = read_request("quick").plus(
            {"only": ["train"], "train": {"seeds": seeds, "steps": 4}}
        )
        with folder.claimed():
            for cell in api.plan(suite, "", Progress(True), "cpu", None, None, "local").plan.cells:
                folder.store.write_outcome(cell.key, first[cell.kind, cell.network, cell.variant])
        return seconds(
            command(
                "run",
                "--only",
                "train",
                "--device",
                "cpu",
                "--steps",
                4,
                "--seeds",
                seeds,
                "--out",
                folder.path,
            ),
            1,
        )

    small, large = resume(21), resume(84)
    target("Planning, resuming and reporting 5,040 training runs", large, unit="s")
    target("The same, over that for 1,260", large / small, at_most=4, unit="x")


def seconds_and_gigabytes(*words):
    """The memory is the most that the command's processes held together."""
    start, most = perf_counter(), 0
    process = psutil.Popen(command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            most = max(most, sum(each.memory_full_info().pss for each in family))
        sleep(2)
    assert process.returncode == 0
    return perf_counter() - start, most / 1e9


@pytest.mark.parametrize("name", ["phantom", "hippocampus", "chasedb1", "cwfid", "cifar10"])
def test_the_default_suite(name, request, target, tmp_path):
    words = ["run", "--device", "cpu", "--out", tmp_path]
    if name != "phantom":
        path, reading = request.getfixturevalue("real_data")[name]
        words += ["--data", path, *(f"--{key}={value}" for key, value in reading.items())]
    took, gigabytes = seconds_and_gigabytes(*words)
    target(f"fambench run, {name}", took, at_most=300 if name == "phantom" else 600, unit="s")
    target(f"fambench run, {name}, memory", gigabytes, at_most=4, unit="GB")
    assert set(fambench.load(tmp_path).summary.query("attention == 'none'").status) == {"ok"}
