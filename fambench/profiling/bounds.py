"""How far each row is from the machine's ceilings, and what binds a call. This needs no torch."""

from collections import defaultdict
from typing import Literal, NamedTuple

from fambench.records.profile import REST, Profile, ProfileRow
from fambench.records.timing import Ceilings

Bound = Literal["memory", "arithmetic", "launches", "slow operators", "uncounted"]
# Torch's ordinary kernels come within this factor of one of the ceilings.
NEAR = 4
# A call this short is mostly the cost of making it: on a CPU, and for each kernel on a GPU.
SHORT_CALL_MS, SHORT_KERNEL_MS = 0.03, 0.005


class Distance(NamedTuple):
    """A time over the least that the ceilings allow, and the ceiling that sets that least."""

    factor: float
    ceiling: Literal["memory", "arithmetic"]


def distance(row: ProfileRow, ceilings: Ceilings | None) -> Distance | None:
    """Where only the bytes are known, there is one only if they explain the time."""
    if not (ceilings and row.bytes_moved):
        return None
    memory_ms = 1e3 * row.bytes_moved / ceilings.bytes_per_second
    arithmetic_ms = 1e3 * (row.operations or 0) / ceilings.flops_per_second
    if arithmetic_ms > memory_ms:
        return Distance(row.time_ms / arithmetic_ms, "arithmetic")
    factor = row.time_ms / memory_ms
    return None if row.operations is None and factor > NEAR else Distance(factor, "memory")


def bound_of(row: ProfileRow, ceilings: Ceilings | None) -> Bound:
    found = distance(row, ceilings)
    if found and found.factor <= NEAR:
        return found.ceiling
    short_ms = SHORT_KERNEL_MS * row.launches if row.launches else SHORT_CALL_MS * row.calls
    if row.operator == REST or row.time_ms < short_ms:
        return "launches"
    return "slow operators" if found else "uncounted"


def shares_by_bound(profile: Profile, ceilings: Ceilings | None) -> dict[Bound, float]:
    """The largest first. In a network they are shares of its blocks' time, if it has any."""
    rows = block_rows(profile) or profile.rows
    times_ms: defaultdict[Bound, float] = defaultdict(float)
    for row in rows:
        times_ms[bound_of(row, ceilings)] += row.time_ms
    whole_ms = sum(times_ms.values())
    return {bound: ms / whole_ms for bound, ms in sorted(times_ms.items(), key=lambda b: -b[1])}


def verdict(profile: Profile, ceilings: Ceilings | None) -> Bound:
    """What most of the time is bound by."""
    if whole := whole_distance(profile, ceilings):
        return whole.ceiling if whole.factor <= NEAR else "slow operators"
    return next(iter(shares_by_bound(profile, ceilings)))


def whole_distance(profile: Profile, ceilings: Ceilings | None) -> Distance | None:
    """Only where most of the time is in a backend's kernels, which have no counts of their own."""
    if not profile.least_work or next(iter(shares_by_bound(profile, ceilings))) != "uncounted":
        return None
    operations, moved = profile.least_work
    whole = ProfileRow(
        operator="", time_ms=profile.time_ms, operations=operations, bytes_moved=moved
    )
    return distance(whole, ceilings)


def block_rows(profile: Profile) -> list[ProfileRow]:
    """The rows of a network's blocks, and their part of the time between operators."""

    def launches(rows: list[ProfileRow]) -> int:
        return sum(row.launches or row.calls for row in rows)

    own = [row for row in profile.rows if row.place.site is not None]
    share = launches(own) / max(1, launches(profile.rows))
    rest = (row for row in profile.rows if row.operator == REST and own)
    return [*own, *(row.model_copy(update={"time_ms": share * row.time_ms}) for row in rest)]
