"""The rows of profile.csv, and of `fambench profile --json`."""

from collections.abc import Iterator

from fambench.analysis.findings import Findings
from fambench.analysis.profiles import ceilings_for_profiles
from fambench.analysis.standing import standing_of
from fambench.profiling.bounds import bound_of, distance, verdict
from fambench.records.profile import Profile, ProfileRow
from fambench.records.results import Cell
from fambench.records.timing import Ceilings
from fambench.report.exports.fields import Row, field_of, shape_field


def profile_rows(findings: Findings) -> Iterator[Row]:
    """A block that has no profile has one row, which says why."""
    ceilings = ceilings_for_profiles(findings)
    for cell in findings.results.of_kind("profile"):
        profile = cell.result(Profile)
        setup = _setup(findings, cell, profile, ceilings)
        for row in profile.rows if profile else [None]:
            subject = {"network": cell.network, "attention": cell.block}
            yield subject | _measured(row, profile, ceilings) | _advice(row, profile) | setup


def _measured(row: ProfileRow | None, profile: Profile | None, ceilings: Ceilings | None) -> Row:
    found = row and distance(row, ceilings)
    return {
        **{key: field_of(row, key) for key in ("operator", "phase")},
        **{key: field_of(row, "place", key) for key in ("site", "module", "line", "code")},
        "time_ms": field_of(row, "time_ms"),
        "share": row and profile and min(1.0, row.time_ms / profile.time_ms),
        **{key: field_of(row, key) for key in ("calls", "launches", "operations", "bytes_moved")},
        "over_ceiling": field_of(found, "factor"),
        "ceiling": field_of(found, "ceiling"),
        "bound": row and bound_of(row, ceilings),
    }


def _advice(row: ProfileRow | None, profile: Profile | None) -> Row:
    """A saving is that of all calls of the spelling, so it repeats in each of their rows."""
    spelling = row and profile and profile.advice_for(row)
    wait = row and profile and profile.wait_at(row)
    saved = field_of(spelling, "saving", "saved_ms")
    return {
        "advice": field_of(spelling, "advice"),
        "spelling": field_of(spelling, "name"),
        "saved_ms": field_of(saved, "value"),
        "saved_ms_low": field_of(saved, "low"),
        "saved_ms_high": field_of(saved, "high"),
        "gradients_agree": field_of(spelling, "gradients_agree"),
        "line_waits_for": field_of(wait, "cause"),
        "line_waited_ms": field_of(wait, "waited_ms"),
    }


def _setup(
    findings: Findings, cell: Cell, profile: Profile | None, ceilings: Ceilings | None
) -> Row:
    assert cell.workload and cell.variant
    environment = findings.environment_of(cell)
    return {
        "block_bound": profile and verdict(profile, ceilings),
        "total_ms": field_of(profile, "time_ms"),
        "profiled_ms": field_of(profile, "profiled_ms"),
        "shape": shape_field((profile or cell.workload).shape),
        "width": field_of(profile, "width"),
        "precision": cell.workload.precision,
        "mode": cell.workload.mode,
        "backend": findings.backend_of(cell.variant, cell.workload.backend),
        "was_busy": field_of(profile, "was_busy"),
        **{key: getattr(environment, key) for key in ("device", "hardware", "tf32")},
        **standing_of([cell.absence])._asdict(),
    }


def spelling_fields(profile: Profile | None) -> Row:
    """For the leaderboard. Both times are of the block alone."""
    edited = profile.edited if profile and profile.is_mostly_slow_spelling else None
    return {
        "is_mostly_slow_spelling": profile and profile.is_mostly_slow_spelling,
        "as_written_ms": field_of(edited, "before_ms"),
        "respelled_ms": field_of(edited, "after_ms"),
        "respelled_shape": shape_field(profile.shape) if profile and edited else None,
        "lines_to_change": " ".join(profile.lines_to_change) if profile and edited else None,
    }
