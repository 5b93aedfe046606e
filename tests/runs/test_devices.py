"""Settings, and what happens when a device is missing or faulty."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fambench
from fambench.execution.job import Forecast, Job
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.execution.resources import find_resources
from fambench.execution.slurm import sbatch_options
from fambench.measures.timed_groups import calmer_of_two
from fambench.records.checks import Checked
from fambench.records.results import Cell
from fambench.records.suite import SlurmSettings
from fambench.records.timing import Timings
from fambench.runs.suite import load_suite
from fambench.storage.store import Store
from tests.commands import tiny_suite

MEDDLING = """
import torch
from fambench.timing.device import apply_settings
b = torch.backends
for line in (
    "b.cuda.matmul.fp32_precision = 'tf32'",
    "b.cudnn.conv.fp32_precision = 'ieee'",
    "b.mkldnn.conv.fp32_precision = 'bf16'",
    "b.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium')",
):
    for tf32 in (True, False):
        exec(line)
        apply_settings(1, tf32)
        assert b.cudnn.allow_tf32 == b.cuda.matmul.allow_tf32 == tf32, line
        assert (b.cudnn.conv.fp32_precision == "tf32") == tf32, line
        assert {b.mkldnn.conv.fp32_precision, b.mkldnn.matmul.fp32_precision} <= {"none", "ieee"}
"""


def test_a_users_precision_switches_are_overridden():
    done = subprocess.run([sys.executable, "-c", MEDDLING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_planning_leaves_the_callers_settings_alone():
    def current():
        cudnn = torch.backends.cudnn
        return torch.get_num_threads(), cudnn.conv.fp32_precision, cudnn.benchmark

    before, suite = current(), load_suite("smoke", {"time": {"threads": 3}})
    assert find_resources(suite, "cpu", None, None, "local").environment.threads == 3
    assert current() == before


@pytest.mark.parametrize(
    ("waits", "kept"), [([0.05], 0.05), ([0.7, 0.01], 0.01), ([0.3, 0.9], 0.3), ([None], None)]
)
def test_a_disturbed_group_is_measured_once_more(waits, kept):
    tries = (Timings(device="cpu", wall_ms={}, waited_share=share) for share in waits)
    assert calmer_of_two(tries.__next__).waited_share == kept


def test_a_faulty_device_costs_no_cell(tmp_path):
    """`cpu:0` and `cpu:1` stand in for two GPUs."""

    def job(key, works_on):
        def work(context):
            if context.device.index not in works_on:
                raise torch.OutOfMemoryError("full")
            return Checked(trials=1, problems=[])

        return Job(Cell(key=key, kind="check"), "train", work, lambda: Forecast(1), "device")

    store = Store(tmp_path)
    with Pool(store, ["cpu:0", "cpu:1"], Progress(quiet=True)) as pool:
        pool.run([*(job(key, [1]) for key in "abcd"), job("hopeless", [])])
    assert [store.read_outcome(key).absence for key in "abcd"] == [None] * 4
    assert store.read_outcome("hopeless").absence.status == "out of memory"


def test_a_gpu_run_does_not_start_again_on_the_cpu_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    folder = shutil.copytree(Path(__file__).parent / "stored" / "format-1", tmp_path / "run")
    plan = folder / "store" / "plan.json"
    plan.write_text(on_gpu := plan.read_text().replace('"device":"cpu"', '"device":"cuda"'))
    with pytest.raises(fambench.InputError, match=r"was run on a GPU.*--device cpu"):
        fambench.run(tiny_suite(tmp_path), only="count", out=folder, quiet=True)
    assert plan.read_text() == on_gpu


def test_slurms_arrays_wait_for_each_other_and_false_options_are_left_out():
    own = SlurmSettings(sbatch={"exclusive": False, "dependency": "afterok:3"})
    assert sbatch_options(own, True, ["7_0", "7_1", "9_0"]) == {
        "requeue": True,
        "dependency": "afterok:3,afterany:7:9",
    }
    assert sbatch_options(SlurmSettings(), True, []) == {"exclusive": True, "requeue": True}
