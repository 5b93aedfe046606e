"""A cell with the work that fills it, and what that work is given to run with."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from fambench.attention.spec import BlockSpec
from fambench.errors import NotApplicableError, StorageError, describe_error
from fambench.execution.environment import describe_environment
from fambench.loading.sources import where
from fambench.loading.spec import Spec
from fambench.records.base import Absence
from fambench.records.checks import Trial
from fambench.records.keys import code_version
from fambench.records.results import Cell, Outcome, Result
from fambench.storage.store import Store
from fambench.timing.device import apply_settings
from fambench.timing.host import usable_cores

# "device alone" is for timing: nothing else of ours runs meanwhile.
RunsOn = Literal["cpu", "device", "device alone"]
Message = tuple[Literal["progress", "blame", "note", "done", "lost", "stop"], Any]
HEARTBEAT_SECONDS = 0.5
TORCH_THREADS = torch.get_num_threads()  # before a cell or a user's file changes it
# From torch's CPU allocator, C++, the CUDA runtime, and cuBLAS or cuDNN.
OUT_OF_MEMORY_WORDS = ("can't allocate memory", "bad_alloc", "out of memory", "ALLOC_FAILED")


@dataclass(frozen=True)
class Forecast:
    seconds: float
    memory_bytes: float = 0
    disk_bytes: float = 20_000
    checkpoint_bytes: float = 0


@dataclass
class Job:
    cell: Cell
    # The name of its measure. Each phase has workers of its own.
    phase: str
    work: Callable[["Context"], Result]
    # Lazy, since finished cells need none, and most need a network to be counted.
    forecast: Callable[[], Forecast]
    runs_on: RunsOn = "cpu"
    threads: int | None = 1
    tf32: bool = False
    checkpoint_seconds: float = 30
    # For each block that is checked, the cases that must pass before it runs here.
    needs: dict[str, list[Trial]] = field(default_factory=dict)
    # Variants that a timing group leaves out, because they failed their check or crashed it.
    excluded: dict[str, Absence] = field(default_factory=dict)
    # The users' code, and the parts and version of ours, that the key was made from.
    specs: list[Spec] = field(default_factory=list)
    code: tuple[str, ...] = ()
    code_version: str | None = None

    @property
    def is_group(self) -> bool:
        """A cell of several variants goes on without one that fails."""
        return self.cell.variant is None


def default_threads() -> int:
    return min(TORCH_THREADS, usable_cores())


def by_phase(jobs: list[Job]) -> dict[str, list[Job]]:
    phases: dict[str, list[Job]] = {}
    for job in jobs:
        phases.setdefault(job.phase, []).append(job)
    return phases


class Context:
    def __init__(
        self, job: Job, store: Store, device: torch.device, send: Callable[[Message], None]
    ) -> None:
        self.key, self.excluded = job.cell.key, job.excluded
        self.checkpoint_seconds = job.checkpoint_seconds
        self.store, self.device = store, device
        self._send, self._heard = send, time.monotonic()

    def progress(self, share: float | None = None) -> None:
        """Work that stays silent for the suite's `hang_seconds` is stopped."""
        if time.monotonic() - self._heard > HEARTBEAT_SECONDS:
            self._heard = time.monotonic()
            self._send(("progress", share))

    def blame(self, variant: str | None) -> None:
        """If the process dies now, it was this variant's doing."""
        self._send(("blame", variant))

    def wait_for_device(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def absence_after(self, error: BaseException) -> Absence:
        """Some CUDA errors fail every later call too, so the pool must replace this process."""
        try:
            self.wait_for_device()
        except RuntimeError:
            self._send(("lost", absence_for(error)))
            os._exit(1)
        return absence_for(error)

    def read_checkpoint(self) -> bytes | None:
        return self.store.read_checkpoint(self.key, lambda text: self._send(("note", text)))

    def write_checkpoint(self, state: bytes) -> None:
        self.store.write_checkpoint(self.key, state)


def run_job(job: Job, store: Store, device_name: str, send: Callable[[Message], None]) -> None:
    """Do the work and store its outcome, whatever that is."""
    device = torch.device("cpu" if job.runs_on == "cpu" else device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    context, start = Context(job, store, device, send), time.perf_counter()
    result, absence = None, _load_code(job)
    apply_settings(job.threads or default_threads(), job.tf32)
    environment = describe_environment(device)
    try:
        result = None if absence else job.work(context)
    except StorageError:
        raise
    except (Exception, SystemExit) as error:
        absence = context.absence_after(error)
    seconds = round(time.perf_counter() - start, 3)
    outcome = Outcome(result=result, absence=absence, seconds=seconds, environment=environment)
    store.write_outcome(job.cell.key, outcome)
    if not absence:
        store.checkpoint_path(job.cell.key).unlink(missing_ok=True)
    if device.type == "cuda":
        torch.cuda.empty_cache()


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


def absence_for(error: BaseException) -> Absence:
    if isinstance(error, NotApplicableError):
        return Absence(status="not applicable", reason=str(error))
    reason = describe_error(error) + where(error)
    return Absence(status="out of memory" if is_out_of_memory(error) else "failed", reason=reason)


def is_out_of_memory(error: BaseException) -> bool:
    is_refusal = any(words in str(error) for words in OUT_OF_MEMORY_WORDS)
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or is_refusal
