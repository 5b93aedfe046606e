"""The checking cells: a block is tried on small cases before any long work uses it."""

import re
from collections.abc import Iterator
from functools import partial

import torch

from fambench.attention.spec import BlockSpec
from fambench.checking.check import check_block, device_problem, general_trials
from fambench.checking.subjects import require_fit
from fambench.errors import NotApplicableError
from fambench.execution.job import Context, Forecast, Job, RunsOn
from fambench.measures.planner import MODELS, Planner, trials_in, variant_of
from fambench.records.base import Shape
from fambench.records.checks import Checked, Trial
from fambench.records.results import Cell
from fambench.records.suite import PAPER_BLOCK_SHAPE


class Checking:
    name = "check"
    code: tuple[str, ...] = (*MODELS, "checking", "measures/check.py")
    runs_on: RunsOn = "cpu"

    def cell_count(self, planner: Planner) -> int:
        return len(planner.lineup.blocks)

    def jobs(self, planner: Planner) -> Iterator[Job]:
        """On awkward shapes and on any that the user names, or else at the networks' sites."""
        shape, image = planner.suite.block_shape, planner.suite.count.network_shape
        general = general_trials(len(shape) - 2)
        if shape != PAPER_BLOCK_SHAPE:
            general += [Trial(shape=shape, training=training) for training in (False, True)]
        for block in planner.lineup.attention or planner.lineup.blocks:
            at_sites = [
                trial
                for network in planner.lineup.networks
                for trial in trials_in(network, block, image, 1, None, (False, True))
            ]
            yield self._job(planner, block, at_sites or general)

    def needed_by(self, planner: Planner, jobs: list[Job]) -> Iterator[Job]:
        """Training is checked apart, so that a crash in backward blocks nothing else."""
        needed: dict[tuple[str, bool], dict[Trial, None]] = {}
        for name, trials in (need for job in jobs for need in job.needs.items()):
            for trial in trials:
                needed.setdefault((name, trial.training), {})[trial] = None
        blocks = {block.name: block for block in planner.lineup.blocks}
        for (name, _), distinct in needed.items():
            job = self._job(planner, blocks[name], list(distinct))
            job.needs = {name: list(distinct)}
            yield job

    def _job(self, planner: Planner, block: BlockSpec, trials: list[Trial]) -> Job:
        return planner.job(
            self,
            "check",
            decided_by=[trials],
            work=partial(check_cell, block=block, trials=trials),
            forecast=Forecast(2),
            specs=[block],
            variant=variant_of(block),
        )


def check_cell(context: Context, block: BlockSpec, trials: list[Trial]) -> Checked:
    return check_block(block, trials, context.progress)


def problems_and_remarks(spec: str, cell: Cell, shape: Shape | None) -> tuple[list[str], list[str]]:
    """Of a general check: each distinct problem once, and what to know of `shape`."""
    block = BlockSpec.parse(spec)
    if not (checked := cell.result(Checked)):
        return [cell.absence.reason] if cell.absence else [], []
    alike = {(re.sub(r"\d+", "", p.problem), p.fix): p for p in reversed(checked.problems)}
    if alike or shape is None:
        return [str(problem) for problem in reversed(alike.values())], []
    try:
        block.build(shape[1], spatial_dims=len(shape) - 2)
    except NotApplicableError as error:
        return [str(error)], []
    remarks = list(filter(None, [device_problem(block, len(shape) - 2)]))
    try:
        require_fit(block, [shape], False, torch.device("cpu"))
    except (NotApplicableError, MemoryError) as error:
        remarks.append(f"{error} Runs mark it not applicable at such sizes.")
    return [], remarks
