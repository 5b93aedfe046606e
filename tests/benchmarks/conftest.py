"""Each benchmark states its figures against their targets; a table of them ends the run."""

import math

import pytest

LINES = []


@pytest.fixture
def target():
    """target("FAM against the usual form", 9.1, at_least=10, unit="x") notes one figure."""

    def note(what, value, at_least=-math.inf, at_most=math.inf, unit=""):
        bounds = [(">=", at_least), ("<=", at_most)]
        goal = " and ".join(f"{sign} {bound:g}" for sign, bound in bounds if math.isfinite(bound))
        met = at_least <= value <= at_most
        status = "" if not goal else "met" if met else "MISSED"
        LINES.append(f"{status:6} {what}: {value:.4g} {unit}" + (f" ({goal})" if goal else ""))

    return note


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test fails only at its end, so that one miss hides no other figure."""
    first = len(LINES)
    result = yield
    if missed := [line for line in LINES[first:] if line.startswith("MISSED")]:
        pytest.fail("\n".join(missed), pytrace=False)
    return result


def pytest_terminal_summary(terminalreporter):
    if LINES:
        terminalreporter.section("targets")
        terminalreporter.write_line("\n".join(LINES))
