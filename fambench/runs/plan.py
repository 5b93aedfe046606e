"""From a suite to its cells. A key covers everything that decides the cell's result."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fambench import __version__
from fambench.data.prepared import PreparedData
from fambench.data.splits import make_splits
from fambench.errors import InputError, shareable_text
from fambench.execution.job import Job, by_phase
from fambench.execution.progress import Progress
from fambench.execution.resources import Resources
from fambench.measures import MEASURES
from fambench.measures.check import Checking
from fambench.measures.lineup import Lineup, describe_block, describe_network
from fambench.measures.planner import Measure, Planner
from fambench.measures.train import trained_networks, why_no_verdicts
from fambench.records.results import Described, Results
from fambench.records.suite import SlurmSettings, Suite
from fambench.runs.data_plan import plan_for
from fambench.runs.dataset import prepared_data
from fambench.runs.suite import Request
from fambench.storage.store import Note, Store
from fambench.tasks import task_for
from fambench.tasks.task import Task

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
        return {job.key: job.forecast().seconds / workers[job.phase] for job in pending}


def plan_run(
    request: Request, resources: Resources, command: str | None, progress: Progress
) -> PlannedRun:
    """A run without a command is not kept."""
    on_gpu = resources.device == "cuda"
    suite = request.resolved(on_gpu)
    measures = [measure for measure in MEASURES if measure.name in suite.parts]
    _require_few_enough(measures, Planner(suite, lineup := Lineup.of(suite), resources))
    task = _task_of(request, suite, lineup, progress)
    if task and task.data.summary.task != "lung-ct":
        from_data = plan_for(task, resources.device, partial(request.resolved, on_gpu))
        lineup = Lineup.of(suite := request.resolved(on_gpu, from_data))
    planner = Planner(suite, lineup, resources, task, is_stored=command is not None)
    if task and "train" in suite.only and trained_networks(planner):
        train = suite.train
        planner = replace(
            planner, splits=make_splits(task.data, train.split, train.folds, train.test_share)
        )
        if train.seeds > 1 and (obstacle := why_no_verdicts(planner)):
            progress.note(obstacle)
    jobs = [job for measure in measures for job in measure.jobs(planner)]
    if resources.executor != "inline":  # a block that fails there says so at once
        jobs = [*Checking().needed_by(planner, jobs), *jobs]
    if not jobs:
        raise InputError("This run has nothing to measure. Give it a block or a network.")
    blocks = [describe_block(block, suite) for block in lineup.blocks]
    networks = [describe_network(network) for network in lineup.networks]
    plan = Results(
        fambench_version=__version__,
        command=command or "",
        suite=_shareable(suite, blocks, networks),
        environment=resources.environment,
        data=task.data.summary if task else None,
        scoring=task.scoring if task else None,
        signature=task.signature if task else None,
        splits=[split.summary for split in planner.splits],
        cells=[job.cell for job in jobs],
        blocks=blocks,
        networks=networks,
    )
    return PlannedRun(plan, jobs, suite, resources, task.data if task else None)


def _require_few_enough(measures: list[Measure], planner: Planner) -> None:
    if (cells := sum(measure.cell_count(planner) for measure in measures)) > MAX_CELLS:
        raise InputError(
            f"This run has {cells:,} cells, over the limit of {MAX_CELLS:,}. Use fewer seeds, "
            "folds, blocks or networks, or split it into several runs."
        )


def _task_of(request: Request, suite: Suite, lineup: Lineup, progress: Progress) -> Task | None:
    """The user's data sets the networks' shapes even if nothing is trained."""
    trains = "train" in suite.only and lineup.networks
    if trains and suite.data.required and not suite.data.path:
        raise InputError(
            f"The {suite.name} suite trains on real data. Give it --data PATH "
            "(`fambench data fetch covid20` downloads the paper's), or use --only count,time."
        )
    if not (trains or suite.data.path):
        return None
    data = prepared_data(suite, progress, request.sets("train", "size"))
    for note in [data.summary.task_evidence, *data.summary.notes] if suite.data.path else ():
        progress.note(f"data: {note}")
    return task_for(data)


def _shareable(suite: Suite, blocks: list[Described], networks: list[Described]) -> Suite:
    """The plan is shared, so it keeps no folder and no cluster account."""
    specs = {
        key: [{"spec": each.source, "name": each.name, "options": each.options} for each in own]
        for key, own in {"blocks": blocks, "networks": networks}.items()
    }
    data, train = suite.data, suite.train
    paths = {key: path and Path(path).resolve().name for key, path in data if key.endswith("path")}
    return suite.model_copy(
        update=specs
        | {
            "data": data.model_copy(
                update=paths | {"prior": data.prior and shareable_text(data.prior)}
            ),
            "train": train.model_copy(update={"loss": shareable_text(train.loss)}),
            "slurm": SlurmSettings(),
        }
    )
