"""Rough costs of cells, for --dry-run and the time left. They are never reported as results."""

from math import prod

from fambench.execution.job import Forecast
from fambench.records.base import Shape
from fambench.records.counts import OpCounts
from fambench.records.timing import MIN_ROUNDS
from fambench.records.training import Recipe

WORKER_BYTES = 0.8e9
# Operations a second, bytes a second and seconds for each module: of one CPU thread, and of a GPU.
RATES = {"cpu": (8e10, 8e9, 7e-5), "cuda": (1.5e13, 6e11, 2e-5)}
BLOCK_OVERHEAD = 1.6
CALLS_IN_A_GROUP = MIN_ROUNDS + 4


def forward_seconds(counts: OpCounts, device: str, threads: int) -> float:
    operations, bandwidth, overhead = RATES[device]
    parallel = counts.operations / operations + counts.bytes_moved / bandwidth
    return parallel / (threads if device == "cpu" else 1) + overhead * len(counts.by_module)


def training(
    counts: OpCounts, recipe: Recipe, has_block: bool, device: str, data_bytes: int
) -> Forecast:
    """`counts` are those of one batch through the network without attention."""
    step = (
        3 * forward_seconds(counts, device, recipe.threads) * (BLOCK_OVERHEAD if has_block else 1)
    )
    state_bytes = 12 * counts.params  # weights and Adam's two moments
    memory = WORKER_BYTES + 2 * state_bytes + counts.bytes_moved
    memory += data_bytes if device == "cuda" else 0  # a CPU only maps it
    return Forecast(1 + recipe.steps * step, memory, 50_000, state_bytes)


def network_timing(
    counts: OpCounts, variants: int, budget: float, device: str, threads: int
) -> Forecast:
    least = CALLS_IN_A_GROUP * variants * forward_seconds(counts, device, threads)
    memory = WORKER_BYTES + 4 * variants * counts.params + counts.bytes_moved / 4
    return Forecast(0.5 + max(budget, least), memory)


def block_timing(
    shapes: list[Shape], variants: int, budget: float, device: str, threads: int
) -> Forecast:
    bandwidth = RATES[device][1] * (threads if device == "cpu" else 1)
    sizes = [4 * prod(shape) for shape in shapes]
    least = [CALLS_IN_A_GROUP * variants * 5 * size / bandwidth for size in sizes]
    seconds = 1 + sum(max(budget, each) for each in least)
    return Forecast(seconds, WORKER_BYTES + 6 * max(sizes), 50_000 * len(shapes))
