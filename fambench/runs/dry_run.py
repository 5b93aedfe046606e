"""What `--dry-run` prints."""

from collections import defaultdict
from collections.abc import Iterator

from fambench.execution.progress import duration_text
from fambench.records.base import shape_text
from fambench.runs.plan import PlannedRun
from fambench.storage.store import Store


def _training_plan(run: PlannedRun) -> Iterator[str]:
    """What was chosen for each network, by the suite's keys that would change it."""
    cells = {cell.network: cell for cell in run.plan.of_kind("train") if cell.budget == 1}
    for network, cell in cells.items():
        assert cell.recipe and cell.shape
        recipe, size = cell.recipe, shape_text(cell.recipe.patch or cell.shape[2:])
        yield (
            f"plan   {network}: train.{'patch' if recipe.patch else 'size'} = {size}, batch = "
            f"{recipe.batch}, "
            f"width = {recipe.width:g}, steps = {recipe.steps}, learning_rate = "
            f"{recipe.learning_rate:g}, "
            f"recipe = {recipe.recipe}, precision = {recipe.precision}"
        )


def describe_plan(run: PlannedRun, store: Store) -> Iterator[str]:
    damaged: list[str] = []
    pending = run.pending(store, damaged.append)
    costs = {job.cell.key: job.forecast() for job in pending}
    yield from damaged
    yield from _training_plan(run)
    for job in run.jobs:
        cost = costs.get(job.cell.key)
        yield (
            f"to do  {job.cell} (about {duration_text(cost.seconds)})"
            if cost
            else f"done   {job.cell}"
        )
    done = sum(job.cell.key not in costs for job in run.jobs)
    yield f"{len(run.jobs)} cells: {done} done, {len(pending)} to run."
    if not pending:
        return
    workers, wall = run.workers(pending), run.wall_seconds(pending)
    seconds: defaultdict[str, float] = defaultdict(float)
    for job in pending:
        seconds[job.phase] += wall[job.cell.key]
    memory = max(job.forecast().memory_bytes * workers[job.phase] for job in pending)
    disk = sum(cost.disk_bytes for cost in costs.values())
    disk += workers.get("train", 0) * max(cost.checkpoint_bytes for cost in costs.values())
    if run.suite.train.save_weights:  # a checkpoint holds the weights and Adam's two moments
        disk += sum(cost.checkpoint_bytes / 3 for cost in costs.values())
    phases = ", ".join(f"{phase} {duration_text(total)}" for phase, total in seconds.items())
    yield (
        f"Rough estimates: time {duration_text(sum(seconds.values()))} ({phases}), "
        f"memory {memory / 1e9:.1f} GB, disk {disk / 1e6:,.0f} MB."
    )
