"""Figures as table cells. This is the only place where anything is rounded."""

from math import floor, log10

from fambench.analysis.differences import Difference
from fambench.analysis.standing import Standing
from fambench.records.base import Absence
from fambench.records.timing import Interval, Ratio
from fambench.records.variant import Variant
from fambench.report.document import ABSENT, Value
from fambench.report.wording import verdict_reason


def text(words: object) -> Value:
    return ABSENT if words is None else Value(str(words))


def block(name: Variant | str) -> Value:
    return Value(str(name), block=str(name))


def status(word: str | None) -> Value:
    return Value(word, tone=word) if word else ABSENT


def unless_ok(standing: Standing) -> Value:
    return ABSENT if standing.status == "ok" else status(standing.status)


def number(
    value: float | None, digits: int = 0, scale: float = 1, sign: str = "", unit: str = ""
) -> Value:
    return ABSENT if value is None else Value(f"{value * scale:{sign}z,.{digits}f}{unit}", value)


def percent(share: float | None, digits: int = 2, sign: str = "") -> Value:
    return number(share, digits, 100, sign)


def at_least(value: Value, is_lower_bound: bool | None) -> Value:
    return Value(f"≥ {value.text}", value.sort) if is_lower_bound and value != ABSENT else value


def significant(value: float, sign: str = "") -> str:
    """Three significant digits, and never an exponent."""
    digits = max(0, 2 - floor(log10(abs(value)))) if value else 0
    return f"{value:{sign},.{min(digits, 6)}f}"


def share_text(share: float) -> str:
    if 0 < abs(share) < 1e-4:
        return "under 0.01%"
    digits = 0 if abs(share) >= 0.1 or not share else 1 if abs(share) >= 0.01 else 2
    return f"{share:.{digits}%}"


def mean_and_sd(mean: float | None, sd: float | None) -> Value:
    """Shares, as percentages."""
    if mean is None:
        return ABSENT
    return Value(f"{100 * mean:.2f}" if sd is None else f"{100 * mean:.2f} ± {100 * sd:.2f}", mean)


def measured(value: float | None, scale: float = 1, sign: str = "") -> Value:
    return ABSENT if value is None else Value(significant(value * scale, sign), value)


def interval(found: Interval | Absence | None, sign: str = "+") -> Value:
    if not isinstance(found, Interval):
        return status(found.status if found else None)
    bounds = f"[{significant(found.low)}, {significant(found.high)}]"
    return Value(f"{significant(found.value, sign)} {bounds}", found.value)


def ratio(found: Ratio | None) -> Value:
    if found is None:
        return ABSENT
    words = f"{found.value:.3f} [{found.low:.3f}, {found.high:.3f}] {found.verdict}"
    return Value(words, found.value, found.verdict)


def gain(found: Difference) -> Value:
    """In points."""
    if found.value is None:
        return ABSENT
    bounds = (
        found.estimate and f" [{100 * found.estimate.low:+z.2f}, {100 * found.estimate.high:+z.2f}]"
    )
    return Value(f"{100 * found.value:+z.2f}{bounds or ''}", found.value)


def verdict(found: Difference) -> Value:
    reason = verdict_reason(found)
    return Value(f"{found.verdict}: {reason}" if reason else found.verdict, tone=found.verdict)
