"""The time that a block adds to a network: measured whole, or estimated from its sites."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from fambench.records.base import Absence, Shape
from fambench.records.results import Cell
from fambench.records.timing import (
    MINIMAL_PASS,
    RESIZE,
    Interval,
    Ratio,
    SiteTimings,
    TimingGroup,
    Timings,
)
from fambench.records.variant import BASELINE, Variant


@dataclass(frozen=True)
class Latency:
    """One variant of a timing cell. Each figure is None where it was not timed."""

    cell: Cell | None
    variant: Variant
    takes_prior: bool

    @property
    def group(self) -> TimingGroup | None:
        return self.cell.result(TimingGroup) if self.cell else None

    @property
    def timings(self) -> Timings | None:
        return self.group.timings if self.group and self.group.has(self.variant) else None

    @property
    def absence(self) -> Absence | None:
        if self.group:
            return self.group.absences.get(str(self.variant))
        return self.cell.absence if self.cell else None

    @property
    def baseline(self) -> Variant | None:
        """Blocks alone have no `none` to compare with, so the first one that was timed serves."""
        if self.variant.backend:
            return self.variant.but(backend=None)
        if self.cell and self.cell.network:
            return BASELINE
        return next(filter(self.group.has, self.group.variants), None) if self.group else None

    @property
    def tuned(self) -> "Latency":
        return replace(self, variant=self.variant.but(backend="tuned"))

    @property
    def median_ms(self) -> float | None:
        return self.timings and self.timings.median_ms(self.variant)

    @property
    def spread_ms(self) -> float | None:
        return self.timings and self.timings.spread_ms(self.variant)

    @property
    def event_ms(self) -> float | None:
        return self.timings and self.timings.median_event_ms(self.variant)

    @property
    def images_per_second(self) -> float | None:
        """At the workload's batch."""
        group, median_ms = self.group, self.median_ms
        return 1000 * group.workload.shape[0] / median_ms if group and median_ms else None

    @property
    def shape(self) -> Shape | None:
        """The one that really ran."""
        padded = self.group and self.group.padded_shape
        return padded or (self.cell and self.cell.workload and self.cell.workload.shape)

    @property
    def prior_ms(self) -> float | None:
        return self.group.prior_ms if self.group and self.takes_prior else None

    @property
    def with_prior_ms(self) -> float | None:
        return self.median_ms and self.median_ms + (self.prior_ms or 0)

    @property
    def minimal_pass_ms(self) -> float | None:
        timings = self.group.timings if self.group and self.group.has(MINIMAL_PASS) else None
        return timings and timings.median_ms(MINIMAL_PASS)

    @property
    def peak_bytes(self) -> int | None:
        return self.group.peak_bytes.get(str(self.variant)) if self.group else None

    def ratio(self, other: Variant | None = None) -> Ratio | None:
        timings, other = self.timings, other or self.baseline
        if timings and other and other != self.variant and str(other) in timings.wall_ms:
            return timings.ratio(self.variant, other)
        return None

    @property
    def added_ms(self) -> Interval | None:
        """Over the network without attention."""
        if self.timings and str(BASELINE) in self.timings.wall_ms:
            return self.timings.added_ms(self.variant, BASELINE)
        return None


def was_busy(cells: Iterable[Cell | None]) -> bool:
    groups: list[TimingGroup | None] = []
    for cell in filter(None, cells):
        sites = cell.result(SiteTimings)
        groups += sites.groups if sites else [cell.result(TimingGroup)]
    return any(group and group.timings and group.timings.was_busy for group in groups)


def site_estimate(
    sites: SiteTimings, network: str, variant: Variant, takes_prior: bool
) -> Interval | Absence:
    """The sum over the sites, with one resize of the prior for each size of map.

    The bounds are summed too, so they cover sampling noise, but not the error of the method.
    """
    groups = {group.workload.shape: group for group in sites.groups}
    shapes = sites.site_shapes[network]
    terms = [(groups[shape], variant) for shape in shapes]
    if takes_prior:
        by_size = (groups[shape] for shape in {s[2:]: s for s in shapes}.values())
        terms += [(group, RESIZE) for group in by_size if RESIZE in group.variants]
    parts = []
    for group, name in terms:
        if not (group.timings and group.has(name)):
            return group.absences.get(str(name)) or Absence(
                status="not applicable", reason="Not timed."
            )
        parts.append(group.timings.interval(group.timings.samples(name)))
    return Interval(
        **{key: sum(getattr(part, key) for part in parts) for key in Interval.model_fields}
    )
