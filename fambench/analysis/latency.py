"""The time that a block adds to a network: measured whole, or estimated from its sites."""

from collections.abc import Iterable

from fambench.records.base import Absence
from fambench.records.results import Cell
from fambench.records.timing import RESIZE, Interval, SiteTimings, TimingGroup, median_interval


def variant_absence(cell: Cell | None, variant: str) -> Absence | None:
    """Why a timing cell has no figure for this variant."""
    group = cell.result(TimingGroup) if cell else None
    return group.holes.get(variant) if group else cell.hole if cell else None


def was_busy(cells: Iterable[Cell | None]) -> bool:
    groups: list[TimingGroup | None] = []
    for cell in filter(None, cells):
        sites = cell.result(SiteTimings)
        groups += sites.groups if sites else [cell.result(TimingGroup)]
    return any(group and group.timings and group.timings.was_busy for group in groups)


def site_estimate(
    sites: SiteTimings, network: str, variant: str, takes_prior: bool
) -> Interval | Absence:
    """The sum over the sites, with one resize of the prior for each size of map.

    The bounds are summed too, so they cover sampling noise, but not the error of the method.
    """
    groups = {group.workload.shape: group for group in sites.groups}
    shapes = sites.site_shapes[network]
    terms = [(groups[shape], variant) for shape in shapes]
    if takes_prior:
        terms += [(groups[shape], RESIZE) for shape in {s[2:]: s for s in shapes}.values()]
    parts = []
    for group, name in terms:
        if not (group.timings and group.has(name)):
            return group.holes.get(name) or Absence(status="not applicable", reason="Not timed.")
        parts.append(median_interval(group.timings.samples(name)))
    return Interval(
        **{key: sum(getattr(part, key) for part in parts) for key in Interval.model_fields}
    )
