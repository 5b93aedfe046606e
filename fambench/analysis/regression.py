"""What changed between two saved runs, and whether that is acceptable."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from fambench.analysis.differences import paired_difference
from fambench.analysis.findings import Findings
from fambench.analysis.intervals import Family
from fambench.errors import InputError
from fambench.records.counts import Counted
from fambench.records.results import NOT_MEASURED, Cell, Results
from fambench.records.timing import MINIMAL_PASS, TimingGroup
from fambench.records.variant import BASELINE

EXACT_QUANTITIES = ("params", "macs", "elementwise", "reduced")
NOT_COMPARED = ("check", "audit", "profile", "profile-ceilings")
# Settings that change no figure that is compared, or only how well it is known.
NO_EFFECT = (
    "seconds",
    "processes",
    "trained",
    "save_weights",
    "runs_per_gpu",
    "run_seconds",
    "budgets",
)
Status = Literal[
    "regressed",
    "missing",
    "no base",
    "improved",
    "changed",
    "new",
    "disturbed",
    "unresolved",
    "same",
]


@dataclass(frozen=True)
class Tolerances:
    """Shares of the base's value, but `dsc` is a difference in the score. None checks nothing."""

    counts: float = 0.0
    time: float | None = None
    memory: float | None = None
    dsc: float | None = None


@dataclass(frozen=True)
class Comparison:
    subject: str
    quantity: str
    status: Status
    detail: str = ""

    @property
    def fails(self) -> bool:
        return self.status in ("regressed", "missing", "no base")


def compare(base: Results, new: Results, tolerances: Tolerances) -> list[Comparison]:
    require_comparable(base, new, tolerances)
    olds, news = (
        {str(cell): cell for cell in run.cells if cell.kind not in NOT_COMPARED}
        for run in (base, new)
    )
    checks = [
        Comparison(label, "cell", "missing", "The new run does not have it.")
        for label in olds
        if label not in news
    ]
    for label, cell in news.items():
        checks += _presence(label, olds.get(label), cell)
        if label in olds:
            checks += _lost_in_base(label, olds[label], cell, tolerances)
            checks += _counts(label, olds[label], cell, tolerances.counts)
            checks += _timings(label, olds[label], cell, tolerances)
    if tolerances.dsc is not None:
        checks += _accuracy(Findings(base), Findings(new), tolerances.dsc)
    if all(check.status == "new" for check in checks):
        raise InputError(
            "These runs share no figure that is being compared. Count in both, or give a "
            "tolerance for time, memory or the score."
        )
    return checks


def require_comparable(base: Results, new: Results, tolerances: Tolerances) -> None:
    """Works on a plan too, so that a run can be refused before its work."""
    before, after = (_conditions(run, tolerances) for run in (base, new))
    unlike = [
        f"{name} is {before[name]} in the base and {after[name]} in the new run"
        for name in before
        if before[name] != after.get(name, before[name])
    ]
    if unlike:
        raise InputError(f"These runs cannot be compared: {'; '.join(unlike)}.")
    is_paired = base.scoring and base.scoring.unit and base.splits and base.suite.train.seeds > 1
    if tolerances.dsc is not None and not is_paired:
        raise InputError(
            "Comparing scores needs training with two or more seeds, and patient ids for lung CT."
        )
    if (tolerances.time, tolerances.memory) != (None, None) and "time" not in base.suite.only:
        raise InputError("The time and memory gates need a base run that was timed.")


def _conditions(results: Results, tolerances: Tolerances) -> dict[str, Any]:
    """What must be alike for the checks that are on."""
    suite, findings = results.suite, Findings(results)
    conditions: dict[str, Any] = {"block_shape": suite.block_shape}
    if "count" in suite.only:
        conditions |= {
            f"count.{key}": getattr(suite.count, key) for key in ("network_shape", "network_width")
        }
    if "time" in suite.only and (tolerances.time, tolerances.memory) != (None, None):
        conditions |= {f"time.{key}": value for key, value in suite.time if key not in NO_EFFECT}
        conditions |= {
            "backend": suite.backend,
            "tf32": suite.tf32,
            "the device": findings.timing_environment.device,
        }
        if tolerances.time is not None:
            conditions["the hardware"] = findings.timing_hardware
    if results.data and tolerances.dsc is not None:
        conditions |= {f"train.{key}": value for key, value in suite.train if key not in NO_EFFECT}
        conditions["the lung masks' source"] = results.data.lung_masks
        conditions["the prepared data's key"] = results.data.key
        conditions["the training device"] = findings.training_environment.device
    return conditions


def _presence(label: str, old: Cell | None, new: Cell) -> Iterator[Comparison]:
    group, old_group = new.result(TimingGroup), old.result(TimingGroup) if old else None
    if new.absence and (new.absence.status != "not applicable" or (old and not old.absence)):
        yield Comparison(label, "cell", "missing", new.absence.reason)
    elif old is None:
        yield Comparison(label, "cell", "new")
    elif new.outcome:
        lost = dict(new.outcome.failures)
        if group and old_group and old_group.timings:
            lost |= {n: h for n, h in group.absences.items() if n in old_group.timings.wall_ms}
        for variant, absence in lost.items():
            yield Comparison(f"{label}: {variant}", "cell", "missing", absence.reason)


def _lost_in_base(label: str, old: Cell, new: Cell, tolerances: Tolerances) -> Iterator[Comparison]:
    """A figure that the base lacks was never compared, which must not pass as unchanged."""
    is_timed = (tolerances.time, tolerances.memory) != (None, None)
    is_compared = {
        "count-block": True,
        "count-network": True,
        "time-blocks": is_timed,
        "count-trained": True,
        "time-network": is_timed,
        "time-trained": is_timed,
        "train": tolerances.dsc is not None,
    }
    if new.absence or not is_compared.get(old.kind):
        return
    for variant, absence in old.outcome.failures.items() if old.outcome else [(None, NOT_MEASURED)]:
        subject = f"{label}: {variant}" if variant else label
        detail = f"The base has no figure, so measure it again. It says: {absence.reason}"
        yield Comparison(subject, "cell", "no base", detail)


def _exact(subject: str, quantity: str, before: int, after: int, tolerance: float) -> Comparison:
    if before == after:
        return Comparison(subject, quantity, "same", f"{after:,}")
    status: Status = "improved" if after < before else "changed"
    status = "regressed" if after > before * (1 + tolerance) else status
    share = f" ({after / before - 1:+.3%})" if before else ""
    return Comparison(subject, quantity, status, f"{before:,} to {after:,}{share}")


def _judged(harm: float, low: float, high: float, tolerance: float) -> Status:
    """A regression needs both size and significance, and `same` an interval within tolerance."""
    if low > 0:
        return "regressed" if harm > tolerance else "changed"
    if high < 0:
        return "improved"
    return "same" if -tolerance <= low and high <= tolerance else "unresolved"


def _counts(label: str, old: Cell, new: Cell, tolerance: float) -> Iterator[Comparison]:
    before, after = old.result(Counted), new.result(Counted)
    if before and after:
        for name in EXACT_QUANTITIES:
            yield _exact(
                label, name, getattr(before.counts, name), getattr(after.counts, name), tolerance
            )
        if hidden := after.counts.unknown.keys() - before.counts.unknown.keys():
            yield Comparison(label, "uncounted operators", "regressed", ", ".join(sorted(hidden)))


def _timings(label: str, old: Cell, new: Cell, tolerances: Tolerances) -> Iterator[Comparison]:
    before, after = old.result(TimingGroup), new.result(TimingGroup)
    if not (before and after and before.timings and after.timings):
        return
    # A ratio within one run cancels how fast the machine was on that day.
    baseline = BASELINE if new.network else MINIMAL_PASS
    for name in (each for each in before.variants if before.has(each) and each != MINIMAL_PASS):
        subject = f"{label}: {name}"
        if not after.has(name):
            if str(name) not in after.absences:
                yield Comparison(subject, "cell", "missing", "The new run does not have it.")
            continue
        if (
            tolerances.memory is not None
            and str(name) in before.peak_bytes.keys() & after.peak_bytes.keys()
        ):
            peaks = before.peak_bytes[str(name)], after.peak_bytes[str(name)]
            yield _exact(subject, "peak_bytes", *peaks, tolerances.memory)
        if (
            tolerances.time is not None
            and name != baseline
            and before.has(baseline)
            and after.has(baseline)
        ):
            was, now = (
                timings.ratio(name, baseline) for timings in (before.timings, after.timings)
            )
            growth = now.value / was.value - 1, now.low / was.high - 1, now.high / was.low - 1
            status = _judged(*growth, tolerances.time)
            if before.timings.was_busy or after.timings.was_busy:
                status = "disturbed"  # other work changes these ratios by more than any tolerance
            detail = " to ".join(f"{r.value:.3f} [{r.low:.3f}, {r.high:.3f}]" for r in (was, now))
            yield Comparison(subject, f"time over {baseline}", status, detail)


def _accuracy(base: Findings, new: Findings, tolerance: float) -> Iterator[Comparison]:
    shared = [
        key for key in base.trained if key in new.trained and base.trained[key].status == "ok"
    ]
    if not shared and new.data:
        raise InputError("There is no score to compare: no row of the base run is ok.")
    for key in shared:
        before, after, subject = base.trained[key], new.trained[key], f"train {key[0]} {key[1]}"
        found = paired_difference([(after, before)], Family(len(shared)), new.metric)
        if after.status != "ok":
            yield Comparison(
                subject,
                new.metric.name,
                "regressed",
                f"Now {after.status}. {after.standing.reason}",
            )
        elif found.estimate is None:
            raise InputError(f"The scores give no verdict to go on: {found.reason}.")
        else:
            change = found.estimate
            status = _judged(-change.value, -change.high, -change.low, tolerance)
            yield Comparison(
                subject,
                new.metric.name,
                status,
                f"{change.value:+.4f} [{change.low:+.4f}, {change.high:+.4f}]",
            )
