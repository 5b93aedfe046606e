"""Against a real Slurm, which `make test-slurm` starts."""

import json
import subprocess
import time

import pytest

from fambench import load, run
from tests.commands import fambench, repeatable, tiny_suite

pytestmark = pytest.mark.slurm


def slurm(*words):
    return subprocess.check_output(words, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_a_detached_and_pre_empted_run_equals_a_local_one(tmp_path):
    suite, out = (
        tiny_suite(tmp_path, ('"se", "fam"', '"fam"'), ("steps = 12", "steps = 400")),
        tmp_path / "cluster",
    )
    on_cluster = "run", suite, "--executor", "slurm", "--out", out
    # As from inside another job, whose share of memory and cores is not ours.
    fambench(
        *on_cluster,
        "--no-wait",
        SLURM_JOB_ID="999",
        SLURM_CPUS_PER_TASK="64",
        SLURM_MEM_PER_CPU="999999",
    )
    ledger = out / "store" / "slurm" / "submitted.json"
    ids = json.loads(ledger.read_text())
    cells = load(out).results.cells
    # Tasks of arrays. A kind of cell that needs only one job gets a plain one.
    assert all("_" in ids[cell.key] for cell in cells if cell.kind == "train")
    assert "Partial:" in (out / "report.md").read_text()

    # The signal that Slurm sends before it pre-empts a job, or at its time limit.
    checkpoint = wait_until(
        lambda: next((out / "store" / "checkpoints").glob("*.safetensors"), None)
    )
    job_id = ids[checkpoint.stem]
    with subprocess.Popen(["scancel", "--signal=USR2", job_id]) as signalling:
        wait_until(lambda: "JobState=PENDING" in slurm("scontrol", "show", "job", job_id))
        signalling.kill()  # it can go on retrying, if the job was quick to requeue itself
    slurm("scontrol", "update", f"JobId={job_id}", "StartTime=now")  # or it waits two minutes

    fambench(*on_cluster)  # as from a new shell: waits for the queued jobs, and submits none
    assert json.loads(ledger.read_text()) == ids
    assert "Restarts=1" in slurm("scontrol", "show", "job", job_id)
    fambench("run", suite, "--only", "count,train", "--out", tmp_path / "local")
    assert repeatable(load(out).results) == repeatable(load(tmp_path / "local").results)
    assert load(out).table3.latency_ms.notna().all()


def test_a_cancelled_job_leaves_a_reason(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("fambench.execution.slurm.SECONDS_BEFORE_LOST", 3)
    suite = tiny_suite(
        tmp_path, ("[train]", "[slurm]\nsbatch = {hold = true, exclusive = false}\n[train]")
    )
    canceller = subprocess.Popen(
        ["sh", "-c", 'until [ -n "$(squeue -h)" ]; do sleep 1; done; sleep 4; scancel --me']
    )
    done = run(suite, only="count", executor="slurm", out=tmp_path / "out")
    canceller.wait()
    assert "Slurm is holding job" in capfd.readouterr().err
    assert "ended without a result" in done.failures[0]


def test_a_wrong_partition_is_named(tmp_path):
    suite = tiny_suite(tmp_path, ("[train]", '[slurm]\npartition = "nowhere"\n[train]'))
    done = fambench(
        "run", suite, "--only", "count", "--executor", "slurm", "--out", tmp_path / "out", status=2
    )
    assert "partition" in done.stderr
