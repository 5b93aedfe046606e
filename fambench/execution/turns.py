"""A worker's jobs, which take turns until each has stored its outcome."""

import os
import pickle
from collections.abc import Iterator
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch

from fambench.errors import FallBackError
from fambench.execution.attempt import attempt
from fambench.execution.job import Context, Job, News, Send
from fambench.execution.sittings import FreshProcesses
from fambench.storage.store import Store


def serve(pool: Connection) -> None:
    """The pool answers the end of each job with the jobs that may now join, if any."""
    active: dict[str, Iterator[None]] = {}
    fresh = FreshProcesses()

    def send(key: str, news: News, value: Any) -> None:
        pool.send((key, news, value))

    def admit() -> None:
        jobs, store, device = pickle.loads(pool.recv_bytes())
        for job in jobs:
            active[job.key] = turns_of(job, store, device, partial(send, job.key), fresh)

    while True:
        while not active:
            fresh.stop()
            admit()
        for key, turns in list(active.items()):
            try:
                next(turns)
                continue
            except StopIteration:
                send(key, "done", None)
            except FallBackError as error:
                send(key, "fall back", (error.reason, error.is_fatal))
                if error.is_fatal:
                    os._exit(1)
            del active[key]
            admit()


def turns_of(
    job: Job, store: Store, device: str, send: Send, fresh: FreshProcesses
) -> Iterator[None]:
    send("progress", None)
    context = Context(job, store, torch.device("cpu" if job.runs_on == "cpu" else device), send)
    outcome = yield from (fresh.attempt(context) if job.sittings else attempt(context))
    store.write_outcome(job.key, outcome)
    if not outcome.absence:
        store.checkpoint_path(job.key).unlink(missing_ok=True)
