"""Running jobs in worker processes, so that a crash or a hang costs one cell."""

import os
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from math import ceil, inf
from multiprocessing.connection import Pipe, wait
from typing import Self

import cloudpickle
import torch

from fambench.errors import StorageError
from fambench.execution.failures import absence_for_exit, absence_for_hang
from fambench.execution.job import Job
from fambench.execution.progress import Progress
from fambench.records.base import Absence
from fambench.records.results import Outcome
from fambench.storage.store import Store
from fambench.timing.device import memory_bytes

START_SECONDS = 120  # for importing torch from a slow disk
SHARED_MEMORY = 0.7  # of a device, for jobs in company
# glibc otherwise returns each large tensor's pages and faults them in again, which can take longer
# than the work and depends on what ran before. CUDA's allocator keeps its memory in the same way.
REUSE_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
# By default only eight of a process's streams can run at once.
MANY_STREAMS = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}
# Adam's step asks for the GPU's stream even for weights on the CPU, which takes GPU memory.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}


class Worker:
    def __init__(self, device: str) -> None:
        self.device = device
        self.jobs: dict[str, Job] = {}
        # For each job, the most that it has shared this worker with, itself included.
        self.crowds: dict[str, int] = {}
        self.deadline = 0.0
        self.pipe, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        handles = [theirs.fileno(), lifeline]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fambench.execution.worker", *map(str, handles)],
            pass_fds=handles,
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,  # a block's prints must not land in our JSON
            env=REUSE_MEMORY
            | MANY_STREAMS
            | dict(os.environ)
            | (NO_GPUS if device == "cpu" else {}),
        )
        theirs.close()
        os.close(lifeline)
        self.pipe.send(sys.path)

    def has_room_for(self, job: Job, joining: list[Job]) -> bool:
        together = [*self.jobs.values(), *joining, job]
        if len(together) == 1:
            return True
        if len(together) > min(each.company for each in together):
            return False
        # Sittings hold their memory one at a time.
        needed = sum(each.forecast().memory_bytes for each in together if not each.sittings)
        return needed <= SHARED_MEMORY * memory_bytes(torch.device(self.device))

    def begin(self, jobs: list[Job], store: Store) -> None:
        if not self.jobs:
            self.deadline = time.monotonic() + START_SECONDS
        self.jobs |= {job.key: job for job in jobs}
        self.crowds = {key: max(len(self.jobs), self.crowds.get(key, 0)) for key in self.jobs}
        with suppress(ConnectionError):  # reading from it will tell how it died
            self.pipe.send_bytes(
                cloudpickle.dumps(([job.portable() for job in jobs], store, self.device))
            )

    def stop(self) -> int:
        self.process.kill()
        self.pipe.close()
        os.close(self._lifeline)
        return self.process.wait()


class Pool:
    """One worker for each entry of `devices`."""

    def __init__(self, store: Store, devices: list[str], progress: Progress) -> None:
        self.store, self.progress = store, progress
        self.workers = [Worker(device) for device in devices]
        self.queue: deque[Job] = deque()
        self.failed_on: defaultdict[str, set[str]] = defaultdict(set)  # devices, by cell key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.stop()

    def run(self, jobs: Iterable[Job]) -> None:
        self.queue.extend(jobs)
        while self.queue or any(worker.jobs for worker in self.workers):
            for worker in [worker for worker in self.workers if not worker.jobs]:
                worker = worker if worker.process.poll() is None else self._replace(worker)
                if taken := self._take(worker):
                    worker.begin(taken, self.store)
            busy = [worker for worker in self.workers if worker.jobs]
            soonest = min(worker.deadline for worker in busy)
            ready = wait([w.pipe for w in busy], max(0, min(60, soonest - time.monotonic())))
            for worker in busy:
                if worker.pipe in ready:
                    self._hear(worker)
                elif time.monotonic() > worker.deadline:
                    self._lose(worker, absence_for_hang(_patience(worker)))

    def _take(self, worker: Worker) -> list[Job]:
        """No more than its share, so that every GPU has work."""
        unfinished = len(self.queue) + sum(len(each.jobs) for each in self.workers)
        room, taken = ceil(unfinished / len(self.workers)) - len(worker.jobs), list[Job]()
        for job in self.queue:
            if worker.device not in self.failed_on[job.key]:
                if len(taken) >= room or not worker.has_room_for(job, taken):
                    break
                taken.append(job)
        for job in taken:
            self.queue.remove(job)
        return taken

    def _hear(self, worker: Worker) -> None:
        try:
            key, news, value = worker.pipe.recv()
        except (EOFError, ConnectionError):
            self._lose(worker, absence_for_exit(worker.process.wait()))
            return
        worker.deadline = time.monotonic() + _patience(worker)
        if news == "stop":
            raise StorageError(value)
        if news == "lost":
            self._lose(worker, value)
        elif news == "note":
            self.progress.note(value)
        elif news == "fall back":
            self._fall_back(worker, worker.jobs.pop(key), *value)
        elif news == "done":
            self._settle(worker, worker.jobs.pop(key), self.store.read_outcome(key))
            worker.begin(self._take(worker), self.store)
        elif news == "progress" and value is not None:
            self.progress.advance(worker.jobs[key].cell, value)

    def _fall_back(self, worker: Worker, job: Job, reason: str | None, is_fatal: bool) -> None:
        """It goes on alone, since code that a graph cannot hold may share state with others."""
        crowd = worker.crowds[job.key]
        if reason or crowd == 1:
            job.company, job.fallback_because = 1, reason or "its graph did not fit in memory"
        else:
            job.company = crowd // 2
        self.queue.append(job)
        if is_fatal:  # the others resume from their checkpoints
            self.queue.extendleft(worker.jobs.values())
            self._replace(worker)
        else:
            worker.begin(self._take(worker), self.store)

    def _settle(self, worker: Worker, job: Job, outcome: Outcome | None) -> None:
        """A failed cell goes to the other GPUs: a full or faulty one would fail the whole queue."""
        absence, crowd = outcome and outcome.absence, worker.crowds[job.key]
        if absence and absence.status == "out of memory" and crowd > 1 and not job.sittings:
            job.company = crowd // 2
            self.queue.append(job)
            return
        tried = self.failed_on[job.key]
        tried.add(worker.device)
        if outcome and outcome.failures and any(w.device not in tried for w in self.workers):
            self.progress.note(
                f"{job.cell} failed on {worker.device}, and will be tried on another GPU."
            )
            self.queue.append(job)
        else:
            self.progress.finish(job.cell, outcome)

    def _lose(self, worker: Worker, absence: Absence) -> None:
        """A GPU reports an error late, so in company its cause is found by halving."""
        self._replace(worker)
        for job in worker.jobs.values():
            if (crowd := worker.crowds[job.key]) > 1:
                job.company = min(job.company, crowd // 2)
                self.queue.append(job)
            else:
                self.store.write_outcome(job.key, outcome := Outcome(absence=absence))
                self._settle(worker, job, outcome)

    def _replace(self, worker: Worker) -> Worker:
        place = self.workers.index(worker)
        self.workers[place] = Worker(worker.device)
        worker.stop()
        return self.workers[place]


def _patience(worker: Worker) -> float:
    return max((job.conditions.hang_seconds for job in worker.jobs.values()), default=inf)
