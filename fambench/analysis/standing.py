"""Whether a row has its figures, and if not, why."""

from collections.abc import Iterable
from typing import NamedTuple

from fambench.records.base import Absence
from fambench.records.counts import Counted


class Standing(NamedTuple):
    status: str
    reason: str | None = None


def standing_of(
    absences: Iterable[Absence | Standing | None],
    counted: Counted | None = None,
    skipped: Iterable[str] = (),
) -> Standing:
    """A failure decides the status, and otherwise the first absence does."""
    known = [absence for absence in absences if absence and absence.status != "ok"]
    known.sort(key=lambda absence: absence.status not in ("failed", "out of memory"))
    reasons = [str(absence.reason) for absence in known]
    peers = counted.peers if counted else {}
    reasons += [f"{name}: {peer.reason}" for name, peer in peers.items() if peer.reason]
    if parts := ", ".join(skipped):
        reasons.append(f"Not in this run: {parts}.")
    return Standing(known[0].status if known else "ok", " ".join(dict.fromkeys(reasons)) or None)
