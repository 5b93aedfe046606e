"""Rough costs of cells, for --dry-run, the time left and the plan. They are never results."""

from math import prod

from fambench.execution.job import Forecast
from fambench.records.base import Shape
from fambench.records.counts import OpCounts
from fambench.records.recipe import Recipe
from fambench.records.suite import Sampling

WORKER_BYTES = 0.8e9
# Operations a second, bytes a second and seconds for each module, in eager float32: of one CPU
# thread, and of an H100. There a full-width UNet at 672x752 took 76 ms a step, and the 24 narrowed
# networks of `quick` 703 ms together.
RATES = {"cpu": (8e10, 8e9, 7e-5), "cuda": (4.5e13, 2e12, 6e-5)}
# On that card, bfloat16 made the UNet's step 3.3 times as fast. Graphs that shared the card made
# the small steps 26 times as fast. Compiling saved a further 46%, and took 76 s.
BFLOAT16_GAIN, GRAPH_GAIN, COMPILED_SHARE, COMPILING_SECONDS = 3.3, 26, 0.54, 76
BLOCK_OVERHEAD = 1.4
START_SECONDS = {"cpu": 0.2, "cuda": 3}  # of a fresh process
CALLS_IN_A_PROCESS = 4


def _seconds(counts: OpCounts, device: str, threads: int) -> tuple[float, float]:
    """Of a forward pass: its work, and its launches."""
    operations, bandwidth, overhead = RATES[device]
    work = counts.operations / operations + counts.bytes_moved / bandwidth
    return work / (threads if device == "cpu" else 1), overhead * len(counts.by_module)


def step_seconds(counts: OpCounts, device: str, recipe: Recipe) -> float:
    """`counts` are those of one batch through the network without attention."""
    work, launches = _seconds(counts, device, recipe.threads)
    if device == "cpu":
        return 3 * (work + launches)
    work /= 1 if recipe.precision == "float32" else BFLOAT16_GAIN
    return 3 * max(work, launches / GRAPH_GAIN if recipe.cuda_graph else launches)


def compiling_pays(counts: OpCounts, recipe: Recipe) -> bool:
    """Twice over, since shorter budgets are compiled too."""
    saved = (1 - COMPILED_SHARE) * recipe.steps * step_seconds(counts, "cuda", recipe)
    return saved > 2 * COMPILING_SECONDS


def training(counts: OpCounts, recipe: Recipe, has_block: bool, device: str) -> Forecast:
    seconds = recipe.steps * step_seconds(counts, device, recipe)
    seconds *= BLOCK_OVERHEAD if has_block else 1
    if recipe.compile:
        seconds = COMPILING_SECONDS + COMPILED_SHARE * seconds
    state_bytes = 12 * counts.params  # weights and Adam's two moments
    memory = 3 * state_bytes + counts.bytes_moved + (WORKER_BYTES if device == "cpu" else 1e8)
    return Forecast(1 + seconds, memory, 50_000, state_bytes)


def _timing_seconds(round_seconds: list[float], sampling: Sampling) -> float:
    least = (CALLS_IN_A_PROCESS * sampling.processes * each for each in round_seconds)
    return sum(max(sampling.seconds, each) for each in least)


def network_timing(
    counts: OpCounts, variants: int, sampling: Sampling, device: str, threads: int
) -> Forecast:
    one_round = variants * sum(_seconds(counts, device, threads))
    memory = WORKER_BYTES + 4 * variants * counts.params + counts.bytes_moved / 4
    return Forecast(_timing_seconds([one_round], sampling), memory)


def block_timing(
    shapes: list[Shape], variants: int, sampling: Sampling, device: str, threads: int
) -> Forecast:
    bandwidth = RATES[device][1] * (threads if device == "cpu" else 1)
    sizes = [4 * prod(shape) for shape in shapes]
    rounds = [variants * 5 * size / bandwidth for size in sizes]
    seconds = _timing_seconds(rounds, sampling)
    return Forecast(seconds, WORKER_BYTES + 6 * max(sizes), 50_000 * len(shapes))
