"""Groups of columns that several kinds of row share."""

from typing import Any

from fambench.analysis.differences import Difference
from fambench.records.base import Absence, Shape, shape_text
from fambench.records.counts import PEERS, Counted
from fambench.records.timing import TimingGroup

Row = dict[str, Any]
COUNTS = ("params", "macs", "elementwise", "reduced", "bytes_moved")


def field_of(record: object, *names: str) -> Any:
    """`record.a.b`, or None as soon as one link is."""
    for name in names:
        record = getattr(record, name, None)
    return record


def shape_field(shape: Shape | None) -> str | None:
    return shape and shape_text(shape)


def count_fields(counted: Counted | None) -> Row:
    row = {name: field_of(counted, "counts", name) for name in (*COUNTS, "is_lower_bound")}
    for name in PEERS:
        column = "torch_flops" if name == "torch" else f"{name}_macs"
        row[column] = field_of(counted and counted.peers.get(name), "value")
    return row


def median_ms(group: TimingGroup | None, name: str) -> float | None:
    return group.timings.median_ms(name) if group and group.timings and group.has(name) else None


def ratio_fields(group: TimingGroup | None, name: str, baseline: str | None) -> Row:
    ratio = None
    if group and group.timings and baseline and name != baseline and group.has(name, baseline):
        ratio = group.timings.ratio(name, baseline)
    parts = {"": "value", "_low": "low", "_high": "high", "_verdict": "verdict"}
    return {f"latency_ratio{suffix}": field_of(ratio, part) for suffix, part in parts.items()}


def gain_fields(gain: Difference | None) -> Row:
    return {
        "dsc_gain": field_of(gain, "value"),
        **{
            f"dsc_gain_{part}": field_of(gain, "estimate", part)
            for part in ("low", "high", "detectable")
        },
        "dsc_verdict": field_of(gain, "verdict"),
        "dsc_verdict_reason": field_of(gain, "reason"),
    }


def status_fields(holes: list[Absence | None], counted: Counted | None, skipped: list[str]) -> Row:
    known = sorted(filter(None, holes), key=lambda hole: not hole.is_failure)
    reasons = [hole.reason for hole in known]
    reasons += [
        f"{name}: {p.reason}" for name, p in (counted.peers if counted else {}).items() if p.reason
    ]
    reasons += [f"Not in this run: {', '.join(skipped)}."] if skipped else []
    return {
        "status": known[0].status if known else "ok",
        "reason": " ".join(dict.fromkeys(reasons)) or None,
    }


def block_baseline(group: TimingGroup | None) -> str | None:
    """Blocks alone have no `none` to compare with, so the first one that was timed serves."""
    return next(iter(group.timings.wall_ms)) if group and group.timings else None
