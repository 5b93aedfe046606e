"""Timing several calls against each other, in interleaved rounds."""

import math
import random
from collections.abc import Callable, Iterator, Mapping
from time import perf_counter

import torch

from fambench.backends.cuda.graphs import as_graph
from fambench.errors import InputError
from fambench.records.timing import MIN_ROUNDS, Timings
from fambench.timing.clocks import Call, CpuClock, CudaClock
from fambench.timing.device import resolve_device
from fambench.timing.disturbance import Disturbance

WARM_UP_ROUNDS, WARM_UP_SHARE = 2, 0.1
AIMED_ROUNDS = 400
TIGHT_WIDTH = 0.01
MIN_ROUNDS_TO_STOP_EARLY = 48


def time_calls(
    calls: Mapping[str, Call],
    seconds: float = 1.0,
    device: str | torch.device = "auto",
    *,
    cold_cache: bool = False,
    cuda_graph: bool = False,
    least_rounds: int = MIN_ROUNDS,
    after_round: Callable[[], None] = lambda: None,
) -> Timings:
    """Time several calls against each other, in interleaved rounds.

    Sampling ends when each call's ratio to the first is known within 1%, or `seconds` are spent.
    Slow calls overrun that: there are always two warm-up rounds and six measured ones.

    Args:
        calls: Functions without arguments, by name.
        seconds: The budget for all of them together.
        device: Where their work runs. A GPU is synchronized around each sample.
        cold_cache: Whether to flush a GPU's L2 cache before each sample.
        cuda_graph: Whether to time the replay of each call's CUDA graph.
        least_rounds: The fewest rounds to measure, however long they take.
        after_round: Called after each round.

    Returns:
        The samples, with `median_ms(name)` and `ratio(name, baseline)`.

    Example:
        >>> timings = time_calls({"sum": x.sum, "max": x.max}, seconds=0.2, device="cpu")
        >>> timings.ratio("max", "sum").verdict
    """
    if not calls or not 0 < seconds < math.inf:
        raise InputError("time_calls needs at least one call, and a positive number of seconds.")
    device = resolve_device(device)
    on_gpu = device.type == "cuda"
    if (cold_cache or cuda_graph) and not on_gpu:
        raise InputError("cold_cache and cuda_graph need a CUDA device.")
    if cuda_graph:
        calls = {name: as_graph(call, device) for name, call in calls.items()}
    clock = CudaClock(device, cold_cache) if on_gpu else CpuClock()
    orders = balanced_orders(list(calls))

    def one_round(repeats: int) -> dict[str, tuple[float, float | None]]:
        samples = {name: clock.sample(calls[name], repeats) for name in next(orders)}
        after_round()
        return samples

    # This may compile or allocate for a long time, which is not charged to the budget.
    round_ms = sum(wall for wall, _ in one_round(1).values())
    disturbance = Disturbance(device)
    start, warm_rounds = perf_counter(), 1
    # A short sitting has had its first round already, when its calls were built.
    least_warm = WARM_UP_ROUNDS if least_rounds >= MIN_ROUNDS else 1
    while warm_rounds < least_warm or perf_counter() < start + WARM_UP_SHARE * seconds:
        round_ms = min(round_ms, sum(wall for wall, _ in one_round(1).values()))
        warm_rounds += 1
    # Several calls in one GPU sample would overlap, and measure throughput instead of latency.
    repeats = 1 if on_gpu else max(1, round(1e3 * seconds / AIMED_ROUNDS / round_ms))

    def collected() -> Timings:
        wall = {name: [float(f"{r[name][0]:.6g}") for r in rounds] for name in calls}
        events = {name: [round(r[name][1] or 0, 5) for r in rounds] for name in calls}
        return Timings(
            device=str(device),
            wall_ms=wall,
            event_ms=events if on_gpu else None,
            calls_per_sample=repeats,
            cold_cache=cold_cache,
            cuda_graph=cuda_graph,
        )

    orders = balanced_orders(list(calls))
    rounds: list[dict[str, tuple[float, float | None]]] = []
    next_look = MIN_ROUNDS_TO_STOP_EARLY
    while len(rounds) < least_rounds or len(rounds) % 2 or perf_counter() < start + seconds:
        rounds.append(one_round(repeats))
        # Looking at doubling intervals keeps early stopping from narrowing the intervals by luck.
        if len(rounds) == next_look:
            next_look *= 2
            if _is_tight(collected()):
                break
    return collected().model_copy(update=disturbance.found())


def _is_tight(timings: Timings) -> bool:
    first, *others = timings.wall_ms
    ratios = [timings.ratio(name, first) for name in others]
    return bool(ratios) and all(r.high - r.low <= TIGHT_WIDTH * r.value for r in ratios)


def balanced_orders(names: list[str]) -> Iterator[list[str]]:
    """A Williams design: each name takes each place, and follows each other name, equally often.

    Every order comes next to its reverse, so any even number of rounds cancels a steady drift.
    """
    count, shuffler = len(names), random.Random(0)
    zigzag = [(step + 1) // 2 * (1 if step % 2 else -1) for step in range(count)]
    while True:
        for shift in shuffler.sample(range(count), count):
            order = [names[(index + shift) % count] for index in zigzag]
            yield order
            yield order[::-1]
