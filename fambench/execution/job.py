"""A cell with the work that fills it, and what that work is given to run with."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch

from fambench.loading.spec import Spec
from fambench.records.base import Absence
from fambench.records.checks import Trial
from fambench.records.results import Cell, Result
from fambench.storage.store import Store

# "device alone" is for timing: nothing else of ours runs meanwhile.
RunsOn = Literal["cpu", "device", "device alone"]
News = Literal["progress", "blame", "note", "done", "fall back", "lost", "stop"]
Send = Callable[[News, Any], None]
# Long work yields between its turns, so that other jobs of its worker can have theirs.
Work = Callable[["Context"], Result | Generator[None, None, Result]]
HEARTBEAT_SECONDS = 0.5


@dataclass(frozen=True)
class Forecast:
    seconds: float
    memory_bytes: float = 0
    disk_bytes: float = 20_000
    checkpoint_bytes: float = 0


@dataclass(frozen=True)
class Sittings:
    """The work is done in several fresh processes, and their results are merged."""

    count: int
    merge: Callable[[list[Any]], Result]
    # Jobs that name the same subject may follow each other in one process.
    subject: str


@dataclass(frozen=True)
class Conditions:
    """What a worker sets before a job starts, and the limits that it works under."""

    threads: int | None = 1
    tf32: bool = False
    cudnn_autotune: bool = False
    checkpoint_seconds: float = 30
    hang_seconds: float = 900


@dataclass(eq=False)
class Job:
    cell: Cell
    # The name of its measure. Each phase has workers of its own.
    phase: str
    work: Work
    # Lazy, since finished cells need none, and most need a network to be counted.
    forecast: Callable[[], Forecast]
    runs_on: RunsOn = "cpu"
    conditions: Conditions = field(default_factory=Conditions)
    # For each block that is checked, the trials that must pass before it runs here.
    needs: dict[str, list[Trial]] = field(default_factory=dict)
    # Variants that a timing group leaves out, because they failed their check or crashed it.
    excluded: dict[str, Absence] = field(default_factory=dict)
    # The users' code, and the parts and version of ours, that the key was made from.
    specs: list[Spec] = field(default_factory=list)
    code: tuple[str, ...] = ()
    code_version: str | None = None
    # The most jobs that may take turns in its worker, itself included.
    company: int = 1
    sittings: Sittings | None = None
    # Why its fast way of working could not be used.
    fallback_because: str | None = None

    @property
    def key(self) -> str:
        return self.cell.key

    @property
    def is_group(self) -> bool:
        """A cell of several variants goes on without one that fails."""
        return self.cell.variant is None

    def portable(self) -> "Job":
        """Without what only the planner needs."""
        known = self.forecast()
        return replace(self, forecast=lambda: known, needs={})


def by_phase(jobs: list[Job]) -> dict[str, list[Job]]:
    phases: dict[str, list[Job]] = {}
    for job in jobs:
        phases.setdefault(job.phase, []).append(job)
    return phases


class Context:
    def __init__(
        self,
        job: Job,
        store: Store,
        device: torch.device,
        send: Send,
        earlier: Result | None = None,
    ) -> None:
        self.job, self.key, self.excluded = job, job.key, job.excluded
        self.checkpoint_seconds = job.conditions.checkpoint_seconds
        self.store, self.device, self.send = store, device, send
        # The result of the job's first sitting, in its later ones.
        self.earlier = earlier
        self._heard = time.monotonic()

    def progress(self, share: float | None = None) -> None:
        """Work that stays silent for the suite's `hang_seconds` is stopped."""
        if time.monotonic() - self._heard > HEARTBEAT_SECONDS:
            self._heard = time.monotonic()
            self.send("progress", share)

    def blame(self, variant: str | None) -> None:
        """If the process dies now, it was this variant's doing."""
        self.send("blame", variant)

    def read_checkpoint(self) -> bytes | None:
        return self.store.read_checkpoint(self.key, lambda text: self.send("note", text))

    def write_checkpoint(self, state: bytes) -> None:
        self.store.write_checkpoint(self.key, state)
