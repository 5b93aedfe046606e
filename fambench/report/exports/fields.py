"""Groups of columns that several kinds of row share."""

from typing import Any

from fambench.analysis.differences import Difference
from fambench.analysis.latency import Latency
from fambench.records.base import Shape, shape_text
from fambench.records.counts import PEERS, Counted

Row = dict[str, Any]
COUNTS = ("params", "macs", "elementwise", "reduced", "bytes_moved")


def field_of(record: object, *names: str) -> Any:
    """`record.a.b`, or None as soon as one link is."""
    for name in names:
        record = getattr(record, name, None)
    return record


def shape_field(shape: Shape | None) -> str | None:
    return shape_text(shape) if shape else None


def count_fields(counted: Counted | None) -> Row:
    row = {name: field_of(counted, "counts", name) for name in (*COUNTS, "is_lower_bound")}
    for name in PEERS:
        column = "torch_flops" if name == "torch" else f"{name}_macs"
        row[column] = field_of(counted and counted.peers.get(name), "value")
    return row


def ratio_fields(latency: Latency) -> Row:
    parts = {"": "value", "_low": "low", "_high": "high", "_verdict": "verdict"}
    ratio = latency.ratio()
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
