"""Raw timing samples, and the statistics that are read from them."""

from collections.abc import Sequence
from functools import cache
from math import comb
from statistics import median, quantiles
from typing import Literal

from fambench.errors import unknown_name
from fambench.records.base import Absence, Backend, Precision, Record, Shape
from fambench.records.variant import Variant

SAME_MARGIN = 0.02
DRIFT_LIMIT = WAIT_LIMIT = 0.10
# With a thread always waiting for a core, each parallel operator stalls for the scheduler. Ratios
# then count operators instead of work, and can be tight and tenfold wrong.
STARVED_SHARE = 1.0
MIN_ROUNDS = 6  # the fewest for which a median has a 95% interval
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
    is_starved: bool = False

    @property
    def verdict(self) -> Literal["faster", "slower", "same", "unresolved"]:
        if self.is_starved:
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
        found = median_interval([a / b for a, b in pairs])
        return Ratio(**found.model_dump(), is_starved=self.is_starved)

    def added_ms(self, name: TimedCall, baseline: TimedCall) -> Interval:
        pairs = zip(self.samples(name), self.samples(baseline), strict=True)
        return median_interval([a - b for a, b in pairs])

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
        return (self.waited_share or 0) > WAIT_LIMIT

    @property
    def is_starved(self) -> bool:
        return (self.waited_share or 0) > STARVED_SHARE


class Workload(Record):
    shape: Shape
    precision: Precision = "float32"
    mode: Mode = "inference"
    backend: Backend = "plain"


class TimingGroup(Record):
    """Variants that were measured together. Only these are ever paired."""

    kind: Literal["timing"] = "timing"
    workload: Workload
    width: float | None = None
    variants: list[Variant]
    # These three are keyed by each variant's text.
    timings: Timings | None
    peak_bytes: dict[str, int] = {}
    absences: dict[str, Absence] = {}
    # The shape priors of one batch, on the CPU, given lung masks.
    prior_ms: float | None = None

    def has(self, *names: TimedCall) -> bool:
        return self.timings is not None and all(str(n) in self.timings.wall_ms for n in names)


class SiteTimings(Record):
    """The blocks at each distinct site shape of the full-width networks."""

    kind: Literal["sites"] = "sites"
    site_shapes: dict[str, list[Shape]]
    groups: list[TimingGroup]
    prior_ms: float


class Ceilings(Record):
    kind: Literal["ceilings"] = "ceilings"
    bytes_per_second: float
    flops_per_second: float
