"""Doing a job in several fresh processes, since times vary more between processes than in one.

Each is forked from a worker that has imported torch and has run nothing, so it starts at once, and
its heap, threads and CUDA context owe nothing to what was timed before.
"""

import os
import pickle
import signal
from collections.abc import Generator
from multiprocessing.connection import Connection, Pipe
from time import monotonic
from typing import NoReturn

import cloudpickle

from fambench.execution.attempt import attempt, to_the_end
from fambench.execution.failures import absence_for_exit, absence_for_hang
from fambench.execution.job import Context
from fambench.records.results import Outcome, Result

LONGEST_SILENCE_SECONDS = 30


class FreshProcesses:
    """At most one is alive, so that no other holds memory or the GPU."""

    def __init__(self) -> None:
        self._child: tuple[int, Connection] | None = None
        self._serving: tuple[str, int] | None = None

    def attempt(self, context: Context) -> Generator[None, None, Outcome]:
        """Yields after each sitting, so that a cell's sittings spread over the whole phase."""
        job, outcomes = context.job, list[Outcome]()
        assert job.sittings
        while len(outcomes) < job.sittings.count:
            first = outcomes[0].result if outcomes else None
            outcome, blamed = self._sit(context, len(outcomes), first)
            if not outcome.absence:
                outcomes.append(outcome)
                context.send("progress", len(outcomes) / job.sittings.count)
                yield
            elif blamed and blamed not in job.excluded:
                job.excluded[blamed] = outcome.absence
            else:
                return outcome
        merged = job.sittings.merge([outcome.result for outcome in outcomes])
        seconds = round(sum(outcome.seconds for outcome in outcomes), 3)
        return outcomes[0].model_copy(update={"result": merged, "seconds": seconds})

    def _sit(
        self, context: Context, number: int, first: Result | None
    ) -> tuple[Outcome, str | None]:
        """The outcome, and the variant that was running if the process died."""
        job = context.job
        assert job.sittings
        pipe = self._process_for((job.sittings.subject, number))
        pipe.send_bytes(cloudpickle.dumps((job, context.store, context.device, first)))
        blamed, patience, heard = None, job.conditions.hang_seconds, monotonic()
        while monotonic() - heard < patience:
            context.progress()
            if not pipe.poll(min(LONGEST_SILENCE_SECONDS, patience / 4)):
                continue
            try:
                news, value = pipe.recv()
            except (EOFError, ConnectionError):
                return Outcome(absence=absence_for_exit(self.stop(is_dying=True))), blamed
            heard = monotonic()
            if news == "done":
                return value, None
            if news == "lost":
                self.stop()
                return Outcome(absence=value), blamed
            if news == "blame":
                blamed = value
        self.stop()
        return Outcome(absence=absence_for_hang(patience)), blamed

    def _process_for(self, serving: tuple[str, int]) -> Connection:
        if not self._child or self._serving != serving:
            self.stop()
            ours, theirs = Pipe()
            if not (pid := os.fork()):
                ours.close()
                _serve(theirs)
            theirs.close()
            self._child, self._serving = (pid, ours), serving
        return self._child[1]

    def stop(self, is_dying: bool = False) -> int:
        """Its exit status."""
        if not self._child:
            return 0
        (pid, pipe), self._child = self._child, None
        if not is_dying:
            os.kill(pid, signal.SIGKILL)
        pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _serve(pipe: Connection) -> NoReturn:
    try:
        while True:
            job, store, device, first = pickle.loads(pipe.recv_bytes())
            context = Context(job, store, device, lambda *message: pipe.send(message), first)
            pipe.send(("done", to_the_end(attempt(context))))
    finally:
        os._exit(1)  # a fork must never return into its parent's code
