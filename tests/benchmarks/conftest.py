"""Each benchmark states its figures against their targets; a table of them ends the run."""

import math
import shutil
import subprocess
import sys
from contextlib import ExitStack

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


# Streams memory in bursts of 20 to 500 ms, with pauses as long.
BURSTS = """
import random, sys, time, numpy
random.seed(sys.argv[1])
array = numpy.ones(2**23)
while True:
    end = time.monotonic() + random.uniform(0.02, 0.5)
    while time.monotonic() < end:
        array *= 1.0
    time.sleep(random.uniform(0.02, 0.5))
"""


@pytest.fixture(params=["idle", "loaded"])
def machine(request):
    with ExitStack() as stack:
        for seed in range(2 if request.param == "loaded" else 0):
            load = stack.enter_context(subprocess.Popen([sys.executable, "-c", BURSTS, str(seed)]))
            stack.callback(load.kill)
        yield request.param


@pytest.fixture(scope="session")
def real_data(shared_data, tmp_path_factory):
    """A data set's folder, and the options that it needs."""
    unpacked = tmp_path_factory.mktemp("cifar10")
    shutil.unpack_archive(shared_data / "cifar10.zip", unpacked)
    return {
        "hippocampus": (shared_data / "hippocampus", {"dims": 3}),
        "chasedb1": (shared_data / "chasedb1", {"masks": "1stHO"}),
        "cwfid": (shared_data / "cwfid", {}),
        "cifar10": (unpacked, {}),
        "covid20-128": (shared_data / "covid20-128", {}),
    }
