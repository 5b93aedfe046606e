"""Words that several parts of a report share."""

from collections.abc import Iterable

from fambench.analysis.differences import Difference
from fambench.records.variant import BASELINE, PRIOR_INPUT, Variant


def listed(words: Iterable[object]) -> str:
    *first, last = list(map(str, words)) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def baseline_name(baseline: Variant) -> str:
    if baseline == PRIOR_INPUT:
        return "the prior as an input channel"
    if baseline.block != BASELINE.block and baseline.replace:
        return f"the network with {baseline.replace} taken out"
    return "no attention" if baseline == BASELINE else str(baseline)


def verdict_reason(gain: Difference) -> str | None:
    against = gain.against and f"against {baseline_name(gain.against)}"
    return "; ".join(filter(None, [against, gain.reason])) or None
