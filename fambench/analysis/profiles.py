"""A run's profiles, and the ceilings that they are held against."""

from fambench.analysis.findings import Findings
from fambench.records.profile import Profile
from fambench.records.results import Cell
from fambench.records.timing import Ceilings
from fambench.records.variant import Variant


def profiles_of(findings: Findings) -> list[tuple[Cell, Profile]]:
    cells = findings.results.of_kind("profile")
    return [(cell, profile) for cell in cells if (profile := cell.result(Profile))]


def profile_alone(findings: Findings, block: Variant) -> Profile | None:
    found = (p for cell, p in profiles_of(findings) if cell.variant == block and not cell.network)
    return next(found, None)


def ceilings_for_profiles(findings: Findings) -> Ceilings | None:
    """Profiles have their own where the timing has none, or has those of another precision."""
    own = findings.results.of_kind("profile-ceilings")
    return own[0].result(Ceilings) if own else findings.ceilings
