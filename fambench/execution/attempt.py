"""Doing a job's work in this process, whatever comes of it."""

import time
from collections.abc import Generator
from typing import TypeVar

import torch

from fambench.attention.spec import BlockSpec
from fambench.errors import FallBackError, StorageError
from fambench.execution.environment import describe_environment
from fambench.execution.failures import absence_after, absence_for
from fambench.execution.job import Context, Job
from fambench.records.base import Absence
from fambench.records.keys import code_version
from fambench.records.results import Outcome
from fambench.timing.device import apply_settings
from fambench.timing.host import usable_cores

Value = TypeVar("Value")
TORCH_THREADS = torch.get_num_threads()  # before a cell or a user's file changes it


def default_threads() -> int:
    return min(TORCH_THREADS, usable_cores())


def attempt(context: Context) -> Generator[None, None, Outcome]:
    job, device, start = context.job, context.device, time.perf_counter()
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    result, absence, wanted = None, _load_code(job), job.conditions
    apply_settings(wanted.threads or default_threads(), wanted.tf32, wanted.cudnn_autotune)
    environment = describe_environment(device)
    try:
        found = None if absence else job.work(context)
        result = (yield from found) if isinstance(found, Generator) else found
    except (StorageError, FallBackError):
        raise
    except (Exception, SystemExit) as error:
        absence = absence_after(context, error)
    if device.type == "cuda":
        torch.cuda.empty_cache()
    seconds = round(time.perf_counter() - start, 3)
    return Outcome(result=result, absence=absence, seconds=seconds, environment=environment)


def to_the_end(turns: Generator[None, None, Value]) -> Value:
    while True:
        try:
            next(turns)
        except StopIteration as stop:
            value: Value = stop.value
            return value


def _load_code(job: Job) -> Absence | None:
    """Before any seed or setting is applied, since importing a user's file may change them."""
    if job.code_version not in (None, code_version(*job.code)):
        return Absence(
            status="failed", reason="fambench itself changed during the run. Run it again."
        )
    for spec in job.specs:
        try:
            spec.require_unchanged()
        except Exception as error:
            if not (job.is_group and isinstance(spec, BlockSpec)):
                return absence_for(error)
            job.excluded[spec.name] = absence_for(error)
    return None
