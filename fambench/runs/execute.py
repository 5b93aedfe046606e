"""Running the cells that a folder does not hold yet."""

from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fambench.execution import slurm
from fambench.execution.job import Job, by_phase
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.execution.resources import Resources
from fambench.execution.sittings import FreshProcesses
from fambench.execution.turns import turns_of
from fambench.records.base import Absence
from fambench.records.checks import Checked, Trial
from fambench.records.results import Outcome, Results
from fambench.runs.plan import PlannedRun, plan_run
from fambench.runs.suite import Request
from fambench.storage.store import Store


def measure_once(request: Request, resources: Resources, progress: Progress) -> Results:
    """A run whose store is thrown away, for the commands that need no folder."""
    planned = plan_run(request, resources, None, progress)
    with TemporaryDirectory() as scratch:
        execute(planned, store := Store(Path(scratch)), progress)
        return store.filled(planned.plan)


def execute(run: PlannedRun, store: Store, progress: Progress, wait: bool = True) -> None:
    suite, resources = run.suite, run.resources
    if run.data and store.read_arrays(run.data.summary.key) is None:
        with np.load(run.data.examples) as examples:
            store.write_arrays(run.data.summary.key, dict(examples))
    pending = run.pending(store, progress.note)
    if done := len({job.cell.key for job in run.jobs}) - len(pending):
        progress.note(f"{done} cells are done already; {len(pending)} to run.")
    if not pending:
        return
    if resources.executor == "inline":
        for job in pending:
            deque(turns_of(job, store, "cpu", lambda *_: None, FreshProcesses()), maxlen=0)
        return
    if "compiled" in (suite.backend, suite.train.backend):
        progress.note("Compiling can take a minute for each cell, which the time left omits.")
    progress.expect(run.wall_seconds(pending))

    def run_here(jobs: list[Job]) -> None:
        """Each phase has workers of its own, so nothing else is alive while one is timing."""
        for own in by_phase(jobs).values():
            with Pool(store, resources.worker_devices(own), progress) as pool:
                pool.run(sorted(own, key=_longest_first))

    run_here([job for job in pending if job.phase == "check"])
    pending = _without_blocked(pending, _blockers(run.jobs, store), store, progress)
    if resources.executor == "local":
        run_here(pending)
        return
    ids = slurm.submit(pending, store, suite, resources.device)
    progress.note(f"{len(pending)} cells are in Slurm's queue, and go on if this command ends.")
    if wait:
        slurm.wait_for(pending, ids, store, progress)


def _longest_first(job: Job) -> tuple[str, float]:
    """So that no worker is left alone with a long cell. A subject's sittings stay together."""
    return job.sittings.subject if job.sittings else "", -job.forecast().seconds


def _blockers(jobs: list[Job], store: Store) -> dict[tuple[str, Trial], Absence]:
    """Why a block may not run a case: a problem in its check, or the check's own crash."""
    blockers: dict[tuple[str, Trial], Absence] = {}
    for job in jobs:
        outcome = store.read_outcome(job.cell.key) if job.phase == "check" else None
        for block, cases in job.needs.items() if outcome else ():
            assert outcome
            if outcome.absence:
                blockers |= {(block, case): outcome.absence for case in cases}
            elif isinstance(outcome.result, Checked):
                for problem in outcome.result.problems:
                    absence = Absence(
                        status="failed", reason=f"The block failed its check. {problem}"
                    )
                    blockers[block, problem.trial] = absence
    return blockers


def _without_blocked(
    pending: list[Job], blockers: dict[tuple[str, Trial], Absence], store: Store, progress: Progress
) -> list[Job]:
    """A timing group goes on without a blocked variant; any other cell is recorded as failed."""
    free = []
    for job in (job for job in pending if job.phase != "check"):
        for block, cases in job.needs.items():
            if absence := next(filter(None, (blockers.get((block, case)) for case in cases)), None):
                job.excluded[block] = absence
        if job.excluded and not job.is_group:
            store.write_outcome(
                job.cell.key, outcome := Outcome(absence=job.excluded[str(job.cell.block)])
            )
            progress.finish(job.cell, outcome)
        else:
            free.append(job)
    return free
