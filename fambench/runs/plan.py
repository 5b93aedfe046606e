"""From a suite to its cells. A key covers everything that decides the cell's result."""

from dataclasses import dataclass, replace
from pathlib import Path

from fambench import __version__
from fambench.data.prepared import PreparedData
from fambench.data.splits import Split, make_splits
from fambench.errors import InputError
from fambench.execution.job import Job, by_phase
from fambench.execution.progress import Progress
from fambench.execution.resources import Resources
from fambench.measures import MEASURES
from fambench.measures.check import Checking
from fambench.measures.lineup import Lineup, describe_block, describe_network
from fambench.measures.planner import Planner
from fambench.measures.train import trained_networks
from fambench.records.results import Results
from fambench.records.suite import SlurmSettings, Suite
from fambench.storage.store import Note, Store
from fambench.tasks.lung_ct import LungCt

MAX_CELLS = 20_000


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
            or outcome.absence
            or outcome.failures
            or (self.retime and job.runs_on == "device alone")
        ):
            return False
        wants_weights = self.suite.train.save_weights and job.cell.kind == "train"
        return not wants_weights or store.weights_path(job.cell.key).exists()

    def workers(self, pending: list[Job]) -> dict[str, int]:
        """For each phase."""
        if self.resources.executor == "slurm":
            return {
                p: min(len(jobs), self.suite.slurm.parallel)
                for p, jobs in by_phase(pending).items()
            }
        return {
            p: len(self.resources.worker_devices(jobs)) for p, jobs in by_phase(pending).items()
        }

    def wall_seconds(self, pending: list[Job]) -> dict[str, float]:
        workers = self.workers(pending)
        return {job.cell.key: job.forecast().seconds / workers[job.phase] for job in pending}


def plan_run(suite: Suite, resources: Resources, command: str, progress: Progress) -> PlannedRun:
    planner = Planner(suite, Lineup.of(suite), resources)
    measures = [measure for measure in MEASURES if measure.name in suite.only]
    if (cells := sum(measure.cell_count(planner) for measure in measures)) > MAX_CELLS:
        raise InputError(
            f"This run has {cells:,} cells, over the limit of {MAX_CELLS:,}. Use fewer seeds, "
            "folds, blocks or networks, or split it into several runs."
        )
    trains = "train" in suite.only and trained_networks(planner)
    data, splits = _data_and_splits(suite, progress) if trains else (None, [])
    task = LungCt(data) if data else None
    planner = replace(planner, task=task, splits=splits)
    jobs = [job for measure in measures for job in measure.jobs(planner)]
    if resources.executor != "inline":  # a block that fails there says so at once
        jobs = [*Checking().needed_by(planner, jobs), *jobs]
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
        scoring=task.scoring if task else None,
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
