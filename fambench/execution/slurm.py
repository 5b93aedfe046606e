"""Running jobs as Slurm arrays. Tasks write to the store, so no submitter has to stay."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from math import ceil
from typing import Any

from fambench.errors import InputError, describe_error
from fambench.execution.job import Job, by_phase
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.records.base import Absence
from fambench.records.results import Outcome
from fambench.records.suite import SlurmSettings, Suite
from fambench.storage.atomic import write_atomically
from fambench.storage.store import Store

MAX_ARRAY_TASKS = 1000  # Slurm's default MaxArraySize is 1001
MAX_REQUEUES_ON_TIMEOUT = 100
SECONDS_WORTH_A_TASK = 600
POLL_SECONDS = (1, 30)
# NFS can show a task's file a minute after the task has left the queue (acdirmax).
SECONDS_BEFORE_LOST = 90
# Why a job that will start by itself is still waiting.
USUAL_WAITS = ("None", "Priority", "Resources", "Dependency", "BeginTime", "JobArrayTaskLimit")


@dataclass
class Task:
    jobs: list[Job]
    store: Store
    device: str

    def __call__(self) -> None:
        """After a requeue, the jobs that had finished are left alone."""
        left = [job for job in self.jobs if not self.store.read_outcome(job.key)]
        with Pool(self.store, [self.device], Progress()) as pool:
            pool.run(left)

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption or timeout. The cell resumes from its checkpoint."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def submit(jobs: list[Job], store: Store, suite: Suite, device: str) -> dict[str, str]:
    """Each job's Slurm id by key. Jobs still queued by an earlier call are not sent again."""
    ledger = store.folder / "slurm" / "submitted.json"
    earlier: dict[str, str] = json.loads(ledger.read_bytes()) if ledger.exists() else {}
    try:
        queued = _queued()
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"Slurm does not answer squeue: {describe_error(error)}") from error
    ids = {key: job_id for key, job_id in earlier.items() if job_id in queued}
    new = [job for job in jobs if job.cell.key not in ids]
    for of_phase in by_phase(new).values():
        bundles = bundled(of_phase, suite.slurm.parallel)
        for first in range(0, len(bundles), MAX_ARRAY_TASKS):
            chunk = bundles[first : first + MAX_ARRAY_TASKS]
            for job in chain.from_iterable(chunk):  # or it would pass for this task's outcome
                store.withdraw(job.key)
            submitted = _submit_array(chunk, store, suite, device, after=ids.values())
            for bundle, job_id in zip(chunk, submitted, strict=True):
                ids |= {job.key: job_id for job in bundle}
            write_atomically(ledger, json.dumps(ids).encode())
    return ids


def bundled(jobs: list[Job], parallel: int) -> list[list[Job]]:
    """Jobs that can share a GPU share a task, unless they are long enough to be worth one each."""
    total = sum(job.forecast().seconds for job in jobs)
    tasks = min(parallel, ceil(total / SECONDS_WORTH_A_TASK))
    size = min(ceil(len(jobs) / max(1, tasks)), *(job.company for job in jobs))
    return [jobs[first : first + size] for first in range(0, len(jobs), size)]


def sbatch_options(
    settings: SlurmSettings, is_exclusive: bool, after: Iterable[str]
) -> dict[str, Any]:
    """Slurm limits each array apart, so to keep to `parallel` an array waits for earlier ones."""
    options: dict[str, Any] = {"exclusive": is_exclusive, "requeue": True} | settings.sbatch
    if arrays := dict.fromkeys(job_id.partition("_")[0] for job_id in after):
        earlier = f"afterany:{':'.join(arrays)}"
        options["dependency"] = ",".join(filter(None, [options.get("dependency"), earlier]))
    return {name: value for name, value in options.items() if value is not False}


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """A job's own variables would pass its resources on to the jobs that it submits."""
    from submitit.helpers import clean_env

    kept = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
    with clean_env() if "SLURM_JOB_ID" in os.environ else nullcontext():
        os.environ.update(kept)
        yield


def _submit_array(
    bundles: list[list[Job]], store: Store, suite: Suite, device: str, after: Iterable[str]
) -> list[str]:
    try:
        from submitit import SlurmExecutor
    except ImportError:
        raise InputError("--executor slurm needs submitit: pip install submitit.") from None
    first = bundles[0][0]
    settings, phase, runs_on = suite.slurm, first.phase, first.runs_on
    executor = SlurmExecutor(store.folder / "slurm", MAX_REQUEUES_ON_TIMEOUT)
    executor.update_parameters(
        job_name=f"fambench-{phase}",
        partition=settings.partition,
        account=settings.account,
        time=settings.minutes,
        cpus_per_task=max(settings.cpus, first.conditions.threads or 1),
        gres="gpu:1" if device == "cuda" and runs_on != "cpu" else None,
        mem=settings.memory_gb and f"{round(1024 * settings.memory_gb)}M",
        array_parallelism=settings.parallel,
        # A GPU is allotted whole, but a CPU's caches and memory are shared with its node.
        additional_parameters=sbatch_options(
            settings, (runs_on, device) == ("device alone", "cpu"), after
        ),
    )
    tasks: list[Callable[[], None]] = [
        Task([job.portable() for job in bundle], store, device) for bundle in bundles
    ]
    try:
        with _outside_any_job():
            return [submitted.job_id for submitted in executor.submit_array(tasks)]
    except RuntimeError as error:
        raise InputError(f"Slurm refused the jobs: {error}. Check [slurm] in the suite.") from error


def wait_for(jobs: list[Job], ids: dict[str, str], store: Store, progress: Progress) -> None:
    """By the store and the queue alone, since `sacct` needs accounting."""
    waiting = {job.cell.key: job for job in jobs}
    gone_since: dict[str, float] = {}
    told = set(USUAL_WAITS)
    pause: float = POLL_SECONDS[0]
    while waiting:
        time.sleep(pause)
        pause = min(POLL_SECONDS[1], 1.05 * pause)
        try:
            queued = _queued()
        except subprocess.SubprocessError:
            continue  # a busy controller
        now = time.monotonic()
        for job_id in (ids[key] for key in waiting):
            if (reason := queued.get(job_id, "None")) not in told:
                told.add(reason)
                progress.note(
                    f"Slurm is holding job {job_id}: {reason}. This command goes on waiting; see "
                    f"`scontrol show job {job_id}`, and `scontrol release` or `scancel` it."
                )
        for key in list(waiting):
            if ids[key] in queued:  # an outcome would be an earlier one
                gone_since.pop(key, None)
            elif outcome := store.read_outcome(key):
                progress.finish(waiting.pop(key).cell, outcome)
            elif now - gone_since.setdefault(key, now) > SECONDS_BEFORE_LOST:
                reason = f"Slurm job {ids[key]} ended without a result. Its log is in store/slurm."
                store.write_outcome(key, Outcome(absence=Absence(status="failed", reason=reason)))


def _queued() -> dict[str, str]:
    """Each job's reason for waiting, by its id."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i %r"]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    return {job_id: reason for job_id, _, reason in (line.partition(" ") for line in lines)}
