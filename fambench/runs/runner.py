"""Planning a suite, and running the cells that its folder does not hold yet."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from fambench import __version__
from fambench.data.prepared import PreparedData
from fambench.data.splits import Split, make_splits
from fambench.errors import InputError
from fambench.execution import slurm
from fambench.execution.job import Job, Phase
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.execution.resources import Resources
from fambench.records.base import Absence
from fambench.records.checks import Checked, Trial
from fambench.records.results import Outcome, Results
from fambench.records.suite import SlurmSettings, Suite
from fambench.runs.lineup import Lineup, describe_block, describe_network
from fambench.runs.plan import all_jobs, require_within_limit
from fambench.runs.plan.planner import Planner
from fambench.runs.plan.training import trained_networks
from fambench.storage.store import Note, Store


@dataclass(frozen=True)
class PlannedRun:
    plan: Results
    jobs: list[Job]
    suite: Suite
    resources: Resources
    data: PreparedData | None
    retime: bool = False

    def pending(self, store: Store, note: Note) -> list[Job]:
        """Failed cells are tried again. Two names for the same work share one job."""
        distinct = {job.cell.key: job for job in self.jobs}.values()
        return [job for job in distinct if not self._is_done(job, store, note)]

    def _is_done(self, job: Job, store: Store, note: Note) -> bool:
        outcome = store.read_outcome(job.cell.key, note)
        # What was not applicable is cheap to try again, and may fit on this machine.
        if (
            outcome is None
            or outcome.hole
            or outcome.failures
            or (self.retime and job.phase == "time")
        ):
            return False
        wants_weights = self.suite.train.save_weights and job.cell.kind == "train"
        return not wants_weights or store.weights_path(job.cell.key).exists()

    def workers(self, pending: list[Job]) -> dict[str, int]:
        """For each phase."""
        if self.resources.executor == "slurm":
            return {
                p: min(len(jobs), self.suite.slurm.parallel)
                for p, jobs in _by_phase(pending).items()
            }
        return {
            p: len(self.resources.worker_devices(jobs)) for p, jobs in _by_phase(pending).items()
        }

    def wall_seconds(self, pending: list[Job]) -> dict[str, float]:
        workers = self.workers(pending)
        return {job.cell.key: job.estimate().seconds / workers[job.phase] for job in pending}


def _by_phase(jobs: list[Job]) -> dict[str, list[Job]]:
    phases = {phase: [job for job in jobs if job.phase == phase] for phase in get_args(Phase)}
    return {phase: own for phase, own in phases.items() if own}


def plan_run(suite: Suite, resources: Resources, command: str, progress: Progress) -> PlannedRun:
    planner = Planner(suite, Lineup.of(suite), resources)
    require_within_limit(planner)
    trains = "train" in suite.only and trained_networks(planner)
    data, splits = _data_and_splits(suite, progress) if trains else (None, [])
    jobs = all_jobs(planner, data, splits)
    if not jobs:
        raise InputError("This run has nothing to measure. Give it a block or a network.")
    blocks = [describe_block(block, suite) for block in planner.lineup.blocks]
    networks = [describe_network(network) for network in planner.lineup.networks]
    shareable = {
        key: [{"spec": each.source, "name": each.name, "options": each.options} for each in specs]
        for key, specs in {"blocks": blocks, "networks": networks}.items()
    }
    # The plan is shared, so it keeps no folder and no cluster account.
    path = suite.data.path and Path(suite.data.path).resolve().name
    plan = Results(
        fambench_version=__version__,
        command=command,
        suite=suite.model_copy(
            update=shareable
            | {"data": suite.data.model_copy(update={"path": path}), "slurm": SlurmSettings()}
        ),
        environment=resources.environment,
        data=data.summary if data else None,
        splits=[split.summary for split in splits],
        cells=[job.cell for job in jobs],
        blocks=blocks,
        networks=networks,
    )
    return PlannedRun(plan, jobs, suite, resources, data)


def _data_and_splits(suite: Suite, progress: Progress) -> tuple[PreparedData, list[Split]]:
    from fambench.data.cache import prepare  # the readers are slow to import

    settings, train = suite.data, suite.train
    if settings.required and not settings.path:
        raise InputError(
            f"The {suite.name} suite trains on real CT. Give it --data PATH "
            "(`fambench data fetch covid20` downloads the paper's), or use --only count,time."
        )
    path = Path(settings.path).expanduser() if settings.path else None
    data = prepare(path, train.size, settings.reading, progress.preparing)
    for note in data.summary.notes:
        progress.note(f"data: {note}")
    return data, make_splits(data, train.split, train.folds, train.test_share)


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
    if "compiled" in (suite.backend, suite.train.backend):
        progress.note("Compiling can take a minute for each cell, which the time left omits.")
    progress.expect(run.wall_seconds(pending))

    def run_here(jobs: list[Job]) -> None:
        """Each phase has workers of its own, so nothing else is alive while one is timing."""
        for own in _by_phase(jobs).values():
            with Pool(store, resources.worker_devices(own), suite.hang_seconds) as pool:
                # Longest first, so that no worker is left alone with a long cell at the end.
                pool.run(sorted(own, key=lambda job: -job.estimate().seconds), progress)

    run_here([job for job in pending if job.phase == "check"])
    pending = _without_blocked(pending, _blockers(run.jobs, store), store, progress)
    if resources.executor == "local":
        run_here(pending)
        return
    ids = slurm.submit(pending, store, suite, resources.device)
    progress.note(f"{len(pending)} cells are in Slurm's queue, and go on if this command ends.")
    if wait:
        slurm.wait_for(pending, ids, store, progress)


def _blockers(jobs: list[Job], store: Store) -> dict[tuple[str, Trial], Absence]:
    """Why a block may not run a case: a finding of its check, or the check's own crash."""
    blockers: dict[tuple[str, Trial], Absence] = {}
    for job in jobs:
        outcome = store.read_outcome(job.cell.key) if job.phase == "check" else None
        for block, cases in job.needs.items() if outcome else ():
            assert outcome
            if outcome.hole:
                blockers |= {(block, case): outcome.hole for case in cases}
            elif isinstance(outcome.result, Checked):
                for finding in outcome.result.findings:
                    hole = Absence(status="failed", reason=f"The block failed its check. {finding}")
                    blockers[block, finding.case] = hole
    return blockers


def _without_blocked(
    pending: list[Job], blockers: dict[tuple[str, Trial], Absence], store: Store, progress: Progress
) -> list[Job]:
    """A timing group goes on without a blocked variant; any other cell is recorded as failed."""
    free = []
    for job in (job for job in pending if job.phase != "check"):
        for block, cases in job.needs.items():
            if hole := next(filter(None, (blockers.get((block, case)) for case in cases)), None):
                job.excluded[block] = hole
        if job.excluded and job.phase != "time":
            store.write_outcome(
                job.cell.key, outcome := Outcome(hole=job.excluded[str(job.cell.block)])
            )
            progress.finish(job.cell, outcome)
        else:
            free.append(job)
    return free
