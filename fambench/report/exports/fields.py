"""Groups of columns that several kinds of row share."""

from typing import Any

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.differences import Difference
from fambench.analysis.findings import Findings
from fambench.analysis.latency import Latency
from fambench.records.base import Shape, shape_text
from fambench.records.counts import PEERS, Counted
from fambench.records.variant import BASELINE, PRIOR_INPUT, Variant
from fambench.report.wording import verdict_reason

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
    return row | {
        "thop_distribution": field_of(counted and counted.peers.get("thop"), "distribution")
    }


def ratio_fields(latency: Latency) -> Row:
    parts = {"": "value", "_low": "low", "_high": "high", "_verdict": "verdict"}
    ratio = latency.ratio()
    return {f"latency_ratio{suffix}": field_of(ratio, part) for suffix, part in parts.items()}


def gain_fields(gain: Difference | None, prefix: str = "") -> Row:
    bounds = ("low", "high", "detectable")
    return {
        f"{prefix}gain": field_of(gain, "value"),
        **{f"{prefix}gain_{part}": field_of(gain, "estimate", part) for part in bounds},
        f"{prefix}verdict": field_of(gain, "verdict"),
        f"{prefix}verdict_reason": gain and verdict_reason(gain),
    }


def all_gain_fields(findings: Findings, variant: Variant, network: str | None) -> Row:
    """The `dsc_` columns repeat the others where the headline is DSC."""
    gains = findings.gains
    is_compared = variant != BASELINE and (findings.row(network, variant) if network else True)
    gain = gains.overall(variant, network) if is_compared else None
    has_second = (
        is_compared and variant in gains.variants and PRIOR_INPUT in gains.baselines_of(variant)
    )
    second = gains.over(PRIOR_INPUT, variant, network) if has_second else None
    return {
        **gain_fields(gain),
        **gain_fields(second, "over_prior_input_"),
        "seeds_for_one_point": field_of(gain, "seeds_needed"),
        **gain_fields(gain if "dsc" in findings.metric_names else None, "dsc_"),
    }


def score_fields(findings: Findings, row: TrainedRow | None) -> Row:
    metrics = findings.results.scoring.metrics if findings.results.scoring else []
    distance = next((metric for metric in metrics if metric.name == "hd95"), None)
    return {
        "metric": findings.metric.name if row else None,
        "score": field_of(row, "score"),
        "score_sd": field_of(row, "score_sd"),
        "hd95": row.metric("hd95") if row else None,
        "hd95_unit": distance.detail if row and distance else None,
    }
