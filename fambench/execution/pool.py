"""Running jobs in worker processes, so that a crash or a hang costs one cell."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from multiprocessing.connection import Pipe, wait
from typing import Self

import cloudpickle

from fambench.errors import StorageError
from fambench.execution.job import Job
from fambench.execution.progress import Progress
from fambench.records.base import Absence
from fambench.records.results import Outcome
from fambench.storage.store import Store

START_SECONDS = 120  # for importing torch from a slow disk
# glibc otherwise returns each large tensor's pages and faults them in again, which can take longer
# than the work and depends on what ran before. CUDA's allocator keeps its memory in the same way.
REUSE_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
# Adam's step asks for the GPU's stream even for weights on the CPU, which takes GPU memory.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}


class Worker:
    def __init__(self, device: str) -> None:
        self.device = device
        self.job: Job | None = None
        self.blamed: str | None = None
        self.deadline = 0.0
        self.pipe, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        handles = [theirs.fileno(), lifeline]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fambench.execution.worker", *map(str, handles)],
            pass_fds=handles,
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,  # a block's prints must not land in our JSON
            env=REUSE_MEMORY | dict(os.environ) | (NO_GPUS if device == "cpu" else {}),
        )
        theirs.close()
        os.close(lifeline)
        self.pipe.send(sys.path)

    def begin(self, job: Job, store: Store) -> None:
        self.job, self.blamed, self.deadline = job, None, time.monotonic() + START_SECONDS
        self.pipe.send_bytes(cloudpickle.dumps((portable(job), store, self.device)))

    def stop(self) -> int:
        self.process.kill()
        self.pipe.close()
        os.close(self._lifeline)
        return self.process.wait()


def portable(job: Job) -> Job:
    """Without what only the planner needs."""
    return replace(job, forecast=None, needs={})  # type: ignore[arg-type]


class Pool:
    """One worker for each entry of `devices`."""

    def __init__(self, store: Store, devices: list[str], hang_seconds: float) -> None:
        self.store, self.hang_seconds = store, hang_seconds
        self.workers = [Worker(device) for device in devices]
        self.failed_on: defaultdict[str, set[str]] = defaultdict(set)  # devices, by cell key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.stop()

    def run(self, jobs: Iterable[Job], progress: Progress) -> None:
        queue = deque(jobs)
        while queue or any(worker.job for worker in self.workers):
            for worker in list(self.workers):
                if not worker.job and (job := self._take(queue, worker.device)):
                    self._begin(worker, job)
            busy = [worker for worker in self.workers if worker.job]
            soonest = min(worker.deadline for worker in busy)
            ready = wait([w.pipe for w in busy], max(0, min(60, soonest - time.monotonic())))
            for worker in busy:
                if worker.pipe in ready:
                    self._hear(worker, queue, progress)
                elif time.monotonic() > worker.deadline:
                    reason = f"No progress for {self.hang_seconds:g} s (hang_seconds): stopped."
                    self._lose(worker, Absence(status="failed", reason=reason), queue, progress)

    def _take(self, queue: deque[Job], device: str) -> Job | None:
        for place, job in enumerate(queue):
            if device not in self.failed_on[job.cell.key]:
                del queue[place]
                return job
        return None

    def _settle(self, job: Job, device: str, queue: deque[Job], progress: Progress) -> None:
        """A failed cell goes to the other GPUs: a full or faulty one would fail the whole queue."""
        outcome, tried = self.store.read_outcome(job.cell.key), self.failed_on[job.cell.key]
        tried.add(device)
        if outcome and outcome.failures and any(w.device not in tried for w in self.workers):
            progress.note(f"{job.cell} failed on {device}, and will be tried on another GPU.")
            queue.append(job)
        else:
            progress.finish(job.cell, outcome)

    def _begin(self, worker: Worker, job: Job) -> None:
        try:
            worker.begin(job, self.store)
        except ConnectionError:  # it died while idle
            self._replace(worker).begin(job, self.store)

    def _hear(self, worker: Worker, queue: deque[Job], progress: Progress) -> None:
        assert worker.job
        try:
            kind, value = worker.pipe.recv()
        except (EOFError, ConnectionError):
            self._lose(worker, _absence_for_exit(worker.process.wait()), queue, progress)
            return
        worker.deadline = time.monotonic() + self.hang_seconds
        if kind == "stop":
            raise StorageError(value)
        if kind == "blame":
            worker.blamed = value
        elif kind == "lost":
            self._lose(worker, value, queue, progress)
        elif kind == "note":
            progress.note(value)
        elif kind == "done":
            self._settle(worker.job, worker.device, queue, progress)
            worker.job = None
        elif value is not None:
            progress.advance(worker.job.cell, value)

    def _lose(
        self, worker: Worker, absence: Absence, queue: deque[Job], progress: Progress
    ) -> None:
        job = worker.job
        assert job
        self._replace(worker)
        if worker.blamed and worker.blamed not in job.excluded:
            job.excluded[worker.blamed] = absence
            queue.appendleft(job)
        else:
            self.store.write_outcome(job.cell.key, Outcome(absence=absence))
            self._settle(job, worker.device, queue, progress)

    def _replace(self, worker: Worker) -> Worker:
        place = self.workers.index(worker)
        self.workers[place] = Worker(worker.device)
        worker.stop()
        return self.workers[place]


def _absence_for_exit(status: int) -> Absence:
    if status == -signal.SIGKILL:
        reason = "The worker was killed by SIGKILL, which the system sends when memory runs out."
        return Absence(status="out of memory", reason=reason)
    cause = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
    return Absence(status="failed", reason=f"The worker crashed with {cause}.")
