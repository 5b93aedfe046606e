"""Raw timing samples, and the statistics that are read from them."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from math import comb, exp, log, sqrt
from statistics import fmean, median, quantiles, stdev
from typing import Any, Literal

from fambench.errors import unknown_name
from fambench.records.base import Absence, Backend, Precision, Record, Shape
from fambench.records.variant import Variant

SAME_MARGIN = 0.02
DRIFT_LIMIT = WAIT_LIMIT = 0.10
# With a thread always waiting for a core, each parallel operator stalls for the scheduler. Ratios
# then count operators instead of work, and can be tight and tenfold wrong.
STARVED_SHARE = 1.0
MIN_ROUNDS = 6  # the fewest for which a median has a 95% interval
# Other processes using more than this share of the machine's cores crowd its caches and memory.
LOAD_LIMIT = 0.15
# Student's t at 97.5%, for 1 to 9 degrees of freedom.
STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
MAX_PROCESSES = len(STUDENT) + 1
# A run's processes share the state that the machine is in for a while, so each counts for less.
PROCESS_WEIGHT = 0.5
Mode = Literal["inference", "forward+backward"]

# These are timed beside the blocks, whose names may not start with "(". Programs read the minimal
# pass from timings.csv by the name that it has here.
MINIMAL_PASS, RESIZE = Variant(block="(floor)"), Variant(block="(resize)")
TimedCall = Variant | str


class Interval(Record):
    value: float
    low: float
    high: float


class Ratio(Interval):
    is_withheld: bool = False

    @property
    def verdict(self) -> Literal["faster", "slower", "same", "unresolved"]:
        if self.is_withheld:
            return "unresolved"
        if self.low >= 1 - SAME_MARGIN and self.high <= 1 + SAME_MARGIN:
            return "same"
        return "slower" if self.low > 1 else "faster" if self.high < 1 else "unresolved"


@cache
def _ranks_outside(count: int) -> int:
    """How many of the smallest values lie below a median's exact 95% interval (the sign test)."""
    rank, term, tail, limit = 0, comb(count, 1), 1, 2**count // 40
    while (tail := tail + term) <= limit:
        rank += 1
        term = term * (count - rank) // (rank + 1)
    return rank


def median_interval(values: Sequence[float]) -> Interval:
    ordered, outside = sorted(values), _ranks_outside(len(values))
    return Interval(value=median(ordered), low=ordered[outside], high=ordered[-1 - outside])


class Timings(Record):
    """Each variant has one sample in each round, so samples at one index are paired."""

    device: str
    wall_ms: dict[str, list[float]]
    event_ms: dict[str, list[float]] | None = None
    calls_per_sample: int = 1
    cold_cache: bool = False
    cuda_graph: bool = False
    # The share of the sampling for which our threads were ready but had no core. Linux only.
    waited_share: float | None = None
    # The share of the machine's cores that other processes used meanwhile.
    load_share: float | None = None
    gpu_was_shared: bool = False
    # How many of the rounds each process took, if there were several.
    process_rounds: list[int] = []

    @classmethod
    def of_processes(cls, parts: Sequence["Timings"]) -> "Timings":
        """Only the variants that all of them timed."""
        names = [name for name in parts[0].wall_ms if all(name in part.wall_ms for part in parts)]

        def joined(tables: list[Any]) -> dict[str, list[float]]:
            return {name: [ms for table in tables for ms in table[name]] for name in names}

        def usual(shares: list[float | None]) -> float | None:
            """One disturbed process widens the interval, and hardly moves the median."""
            return None if None in shares else round(median(share or 0 for share in shares), 3)

        return parts[0].model_copy(
            update={
                "wall_ms": joined([part.wall_ms for part in parts]),
                "event_ms": parts[0].event_ms and joined([part.event_ms for part in parts]),
                "waited_share": usual([part.waited_share for part in parts]),
                "load_share": usual([part.load_share for part in parts]),
                "gpu_was_shared": any(part.gpu_was_shared for part in parts),
                "process_rounds": [len(next(iter(part.wall_ms.values()))) for part in parts],
            }
        )

    def interval(self, values: Sequence[float], is_positive: bool = True) -> Interval:
        """Of a value for each round. It covers the noise within processes, and between them."""
        within, count = median_interval(values), len(self.process_rounds)
        if count < 2:
            return within
        scaled, unscaled = (log, exp) if is_positive else (float, float)
        ends = [0, *accumulate(self.process_rounds)]
        medians = [scaled(median(values[first:last])) for first, last in pairwise(ends)]
        centre = fmean(medians)
        reach = STUDENT[count - 2] * stdev(medians) / sqrt(PROCESS_WEIGHT * count)
        low, high = unscaled(centre - reach), unscaled(centre + reach)
        return Interval(value=within.value, low=min(low, within.low), high=max(high, within.high))

    def samples(self, name: TimedCall) -> list[float]:
        if str(name) not in self.wall_ms:
            raise unknown_name("variant", str(name), self.wall_ms)
        return self.wall_ms[str(name)]

    def median_ms(self, name: TimedCall) -> float:
        return median(self.samples(name))

    def median_event_ms(self, name: TimedCall) -> float | None:
        return median(self.event_ms[str(name)]) if self.event_ms else None

    def spread_ms(self, name: TimedCall) -> float:
        """The interquartile range."""
        low, _, high = quantiles(self.samples(name), method="inclusive")
        return high - low

    def ratio(self, name: TimedCall, baseline: TimedCall) -> Ratio:
        pairs = zip(self.samples(name), self.samples(baseline), strict=True)
        found = self.interval([a / b for a, b in pairs])
        return Ratio(**found.model_dump(), is_withheld=self.is_starved or self.gpu_was_shared)

    def added_ms(self, name: TimedCall, baseline: TimedCall) -> Interval:
        pairs = zip(self.samples(name), self.samples(baseline), strict=True)
        return self.interval([a - b for a, b in pairs], is_positive=False)

    @property
    def drift(self) -> float:
        """How much longer the last third of the rounds took than the first, as a share."""
        rounds = [sum(samples) for samples in zip(*self.wall_ms.values(), strict=True)]
        third = len(rounds) // 3
        return median(rounds[-third:]) / median(rounds[:third]) - 1

    @property
    def drifted(self) -> bool:
        return abs(self.drift) > DRIFT_LIMIT

    @property
    def was_busy(self) -> bool:
        is_loaded = self.device == "cpu" and (self.load_share or 0) > LOAD_LIMIT
        return (self.waited_share or 0) > WAIT_LIMIT or is_loaded or self.gpu_was_shared

    @property
    def is_starved(self) -> bool:
        return (self.waited_share or 0) > STARVED_SHARE


class Workload(Record):
    shape: Shape
    precision: Precision = "float32"
    mode: Mode = "inference"
    backend: Backend = "plain"
    cuda_graph: bool = False


class TimingGroup(Record):
    """Variants that were measured together. Only these are ever paired."""

    kind: Literal["timing"] = "timing"
    workload: Workload
    width: float | None = None
    # Where the network pads the workload's shape.
    padded_shape: Shape | None = None
    variants: list[Variant]
    # These three are keyed by each variant's text.
    timings: Timings | None
    peak_bytes: dict[str, int] = {}
    absences: dict[str, Absence] = {}
    # Making the priors of one batch, on the CPU; None where the task does not say how.
    prior_ms: float | None = None

    @classmethod
    def of_processes(cls, parts: Sequence["TimingGroup"]) -> "TimingGroup":
        """The first holds what is measured once, such as peak memory."""
        timed = [part.timings for part in parts if part.timings]
        timings = Timings.of_processes(timed) if len(timed) == len(parts) else None
        absences = {name: why for part in parts for name, why in part.absences.items()}
        return parts[0].model_copy(update={"timings": timings, "absences": absences})

    def has(self, *names: TimedCall) -> bool:
        return self.timings is not None and all(str(n) in self.timings.wall_ms for n in names)


class SiteTimings(Record):
    """The blocks at each distinct site shape of the full-width networks."""

    kind: Literal["sites"] = "sites"
    site_shapes: dict[str, list[Shape]]
    groups: list[TimingGroup]
    prior_ms: float | None

    @classmethod
    def of_processes(cls, parts: Sequence["SiteTimings"]) -> "SiteTimings":
        by_shape = zip(*(part.groups for part in parts), strict=True)
        return parts[0].model_copy(update={"groups": list(map(TimingGroup.of_processes, by_shape))})


class Ceilings(Record):
    kind: Literal["ceilings"] = "ceilings"
    bytes_per_second: float
    flops_per_second: float

    @classmethod
    def best(cls, parts: Sequence["Ceilings"]) -> "Ceilings":
        return max(parts, key=lambda part: part.bytes_per_second)
