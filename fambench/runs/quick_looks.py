"""What the small commands do: counting in this process, and checking one block."""

import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fambench.attention.spec import BlockSpec
from fambench.errors import NotApplicableError
from fambench.execution.job import Forecast, Job, run_job
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.execution.resources import place
from fambench.records.checks import Checked
from fambench.records.results import Cell, Described, Results
from fambench.records.suite import PAPER_BLOCK_SHAPE, Suite
from fambench.runs.check import GENERAL_TRIALS, device_problem
from fambench.runs.lineup import describe_block
from fambench.runs.plan import check_cell
from fambench.runs.runner import plan_run
from fambench.runs.subjects import require_fit
from fambench.storage.store import Store

CHECK_HANG_SECONDS = 60


def count_here(suite: Suite) -> Results:
    """Without a worker, whose start would take longer than the counting."""
    planned = plan_run(suite, place(suite, "cpu", None, 1, "local"), "", Progress(quiet=True))
    wanted = "count-network" if suite.networks else "count-block"
    jobs = [job for job in planned.jobs if job.cell.kind == wanted]
    with TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        for job in jobs:
            run_job(job, store, "cpu", lambda _: None)
        return store.filled(planned.plan.model_copy(update={"cells": [job.cell for job in jobs]}))


def check_alone(spec: str) -> tuple[Described, list[str], list[str]]:
    """The block, its problems, and remarks that are no failure."""
    with (
        TemporaryDirectory() as scratch,
        Pool(store := Store(Path(scratch)), ["cpu"], CHECK_HANG_SECONDS) as pool,
    ):
        block = BlockSpec.parse(spec)
        block.require_known_options()
        cell = Cell(key=block.fingerprint, kind="check", block=block.name)
        job = Job(
            cell,
            "check",
            partial(check_cell, block=block, cases=GENERAL_TRIALS),
            lambda: Forecast(1),
        )
        pool.run([job], Progress(quiet=True))
        outcome = store.read_outcome(cell.key)
    assert outcome
    if not isinstance(outcome.result, Checked):
        return describe_block(block), [hole.reason for hole in outcome.holes.values()], []
    alike = {(re.sub(r"\d+", "", f.problem), f.fix): f for f in reversed(outcome.result.findings)}
    problems = [str(finding) for finding in reversed(alike.values())]
    remarks: list[str] = []
    if not problems:
        remarks += filter(None, [device_problem(block)])
        try:
            require_fit(block, [PAPER_BLOCK_SHAPE], False, torch.device("cpu"))
        except (NotApplicableError, MemoryError) as error:
            remarks.append(f"{error} Runs mark it not applicable at such sizes.")
    return describe_block(block), problems, remarks
