"""From a suite to its cells. A key covers everything that decides the cell's result."""

from collections.abc import Iterator
from functools import partial

from fambench.attention.spec import BlockSpec
from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.errors import InputError
from fambench.execution.job import Context, Forecast, Job
from fambench.records.checks import Checked, Trial
from fambench.runs.check import check_block
from fambench.runs.plan.counting import counting_jobs
from fambench.runs.plan.planner import Planner
from fambench.runs.plan.timing import timing_jobs
from fambench.runs.plan.training import trained_networks, trained_rows, training_jobs

MAX_CELLS = 20_000


def all_jobs(planner: Planner, data: PreparedData | None, splits: list[Split]) -> list[Job]:
    only = planner.suite.only
    jobs = [
        *(counting_jobs(planner) if "count" in only else ()),
        *(timing_jobs(planner) if "time" in only else ()),
        *(training_jobs(planner, data, splits) if data else ()),
    ]
    return [*_check_jobs(planner, jobs), *jobs]


def require_within_limit(planner: Planner) -> None:
    """By arithmetic alone, so that a huge plan is refused before it is made."""
    suite, blocks, networks = planner.suite, planner.lineup.blocks, planner.lineup.networks
    train, time, sweep = suite.train, suite.time, suite.time.sweep
    shapes = (len(sweep.batches) or 1) * (len(sweep.channels) or 1) * (len(sweep.sizes) or 1)
    rows = len(trained_rows(planner)) * len(trained_networks(planner))
    parts = {
        "count": len(blocks) * (len(networks) + 1),
        "time": len(time.precisions) * (shapes * len(time.modes) + len(networks)),
        "train": rows * train.seeds * train.folds,
    }
    if (cells := sum(parts[part] for part in set(suite.only))) > MAX_CELLS:
        raise InputError(
            f"This run has {cells:,} cells, over the limit of {MAX_CELLS:,}. Use fewer seeds, "
            "folds, blocks or networks, or split it into several runs."
        )


def check_cell(context: Context, block: BlockSpec, cases: list[Trial]) -> Checked:
    return check_block(block, cases, context.progress)


def _check_jobs(planner: Planner, jobs: list[Job]) -> Iterator[Job]:
    """Training is checked apart, so that a crash in backward blocks nothing else."""
    needed: dict[tuple[str, bool], dict[Trial, None]] = {}
    for name, cases in (need for job in jobs for need in job.needs.items()):
        for case in cases:
            needed.setdefault((name, case.training), {})[case] = None
    blocks = {block.name: block for block in planner.lineup.blocks}
    for (name, _), distinct in needed.items():
        yield planner.job(
            "check",
            "check",
            decided_by=[blocks[name].fingerprint, list(distinct)],
            work=partial(check_cell, block=blocks[name], cases=list(distinct)),
            estimate=Forecast(2),
            needs={name: list(distinct)},
            block=name,
        )
