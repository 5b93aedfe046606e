"""A new kind of cell needs its own class and a line in MEASURES, and nothing else."""

from types import SimpleNamespace

import pytest

from fambench.execution.job import Forecast
from fambench.execution.progress import Progress
from fambench.execution.resources import find_resources
from fambench.measures import MEASURES
from fambench.records.keys import PACKAGE
from fambench.records.timing import Ceilings
from fambench.runs import plan
from fambench.runs.execute import measure_once
from fambench.runs.suite import Request


class Guessing:
    name, code, runs_on = "guess", ("errors.py",), "cpu"

    def cell_count(self, planner):
        return 1

    def jobs(self, planner):
        guess = Ceilings(bytes_per_second=len(planner.lineup.blocks), flops_per_second=1)
        yield planner.job(self, "guess", decided_by=[], work=lambda _: guess, forecast=Forecast(1))


def test_a_new_measure_is_planned_run_and_stored(monkeypatch):
    monkeypatch.setattr(plan, "MEASURES", [*MEASURES, Guessing()])
    suite = Request("the test", {"name": "s", "blocks": ["se"], "networks": []}).resolved()
    request = SimpleNamespace(resolved=lambda *_: suite.model_copy(update={"only": ["guess"]}))
    resources = find_resources(suite, "cpu", None, 1, "local")
    (cell,) = measure_once(request, resources, Progress(quiet=True)).cells
    assert (cell.kind, cell.result(Ceilings).bytes_per_second) == ("guess", 2)


@pytest.mark.parametrize("measure", MEASURES, ids=lambda measure: measure.name)
def test_a_measures_key_covers_sources_that_exist(measure):
    assert [part for part in measure.code if not (PACKAGE / part).exists()] == []
