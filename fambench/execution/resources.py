"""Where a run's cells will go: this machine's cores or GPUs, or a Slurm cluster."""

import sys
from dataclasses import dataclass
from typing import Literal

import torch

from fambench.errors import InputError, describe_error
from fambench.execution.attempt import default_threads
from fambench.execution.environment import describe_environment
from fambench.execution.job import Job
from fambench.records.results import Environment
from fambench.records.suite import Suite
from fambench.timing.device import resolve_device
from fambench.timing.host import free_memory_bytes, usable_cores

MAX_JOBS = 256
USABLE_MEMORY = 0.8
# "inline" runs cells in the calling process, where a worker would take longer to start.
Executor = Literal["local", "slurm", "inline"]


@dataclass(frozen=True)
class Resources:
    executor: Executor
    devices: list[str]
    jobs: int | None
    environment: Environment
    # Times from different machines get different keys, so that they are never mixed.
    machine: object
    found_no_gpu: bool = False

    @property
    def device(self) -> str:
        return self.devices[0].partition(":")[0]

    @property
    def has_bfloat16(self) -> bool:
        """A cluster's cards are not known yet, and most are from 2020 or later."""
        if self.device != "cuda":
            return False
        return self.executor == "slurm" or torch.cuda.get_device_capability(self.devices[0]) >= (
            8,
            0,
        )

    def worker_devices(self, jobs: list[Job]) -> list[str]:
        """For one phase's jobs: a worker for each GPU, or as many as cores and memory allow."""
        if jobs[0].runs_on == "device alone":
            return self.devices[:1]
        if jobs[0].runs_on == "device" and self.device == "cuda":
            return self.devices[: self.jobs]
        threads = max(job.conditions.threads or 1 for job in jobs)
        memory = max(job.forecast().memory_bytes for job in jobs) or 1
        fitting = int(USABLE_MEMORY * free_memory_bytes() / memory)
        wanted = self.jobs or min(usable_cores() // threads, fitting)
        return ["cpu"] * max(1, min(len(jobs), wanted))


def find_resources(
    suite: Suite, device: str, devices: list[str] | None, jobs: int | None, executor: Executor
) -> Resources:
    if sys.platform == "win32" and executor != "inline":
        raise InputError(
            "fambench's workers need Linux or macOS. On Windows, run it in WSL 2; only `count`, "
            "`report` and `compare` work outside it."
        )
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}.")
    if executor == "slurm":
        kind = "cuda" if suite.slurm.gpus else "cpu"
        if device not in ("auto", kind) or devices or jobs:
            raise InputError("With Slurm, set gpus and parallel in the suite's [slurm] table.")
        cluster = suite.slurm.model_dump(include={"partition", "gpus", "cpus", "sbatch"})
        return Resources(executor, [kind], None, describe_environment(torch.device("cpu")), cluster)
    if executor not in ("local", "inline"):
        raise InputError(f"Unknown executor '{executor}'. Choose local or slurm.")
    if devices and device == "cpu":
        raise InputError("--devices lists GPUs, so it cannot go with --device cpu.")
    names = [f"cuda:{name}" if name.isdecimal() else name for name in devices or [device]]
    resolved = list(dict.fromkeys(resolve_device(name) for name in names))
    if len({each.type for each in resolved}) > 1:
        raise InputError("--devices cannot mix the CPU with GPUs: their results would differ.")
    environments = [_environment(each, suite) for each in resolved]
    if len({each.hardware for each in environments}) > 1:
        raise InputError("--devices must be GPUs of one model, so that their results compare.")
    if resolved[0].type == "cpu" and (suite.time.cold_cache or suite.time.cuda_graph is True):
        raise InputError("time.cold_cache and time.cuda_graph need a CUDA device.")
    found_no_gpu = names == ["auto"] and resolved[0].type == "cpu"
    first = environments[0]
    return Resources(executor, list(map(str, resolved)), jobs, first, first, found_no_gpu)


def _environment(device: torch.device, suite: Suite) -> Environment:
    """As a timing worker will have it."""
    on_gpu = device.type == "cuda"
    try:
        here = describe_environment(device)
    except RuntimeError as error:
        raise InputError(
            f"torch cannot use {device}: {describe_error(error)} Install a torch that suits the "
            "GPU and its driver, or use --device cpu."
        ) from error
    threads, tf32 = suite.time.threads or default_threads(), on_gpu and suite.tf32
    return here.model_copy(
        update={
            "threads": threads,
            "tf32": tf32,
            "cudnn_autotune": on_gpu and suite.time.cudnn_autotune,
        }
    )
