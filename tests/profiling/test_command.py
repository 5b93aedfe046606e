"""The command as users run it, and the cells that a run plans."""

import json
from dataclasses import replace

import pytest

from fambench import api
from fambench.cli import measure, profile
from fambench.execution.progress import Progress
from fambench.records.results import Outcome
from fambench.runs.suite import read_request
from fambench.storage.store import Store
from tests.commands import fambench

BLOCKS = """
import os

import torch
from torch import nn


class Scaled(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return x * x.sum().item()


class Fragile(Scaled):
    def forward(self, x):
        if torch.autograd._profiler_enabled():
            os._exit(3)
        return x * 2
"""


def test_json_and_the_trace_beside_a_block_that_crashes(tmp_path):
    (tmp_path / "mine.py").write_text(BLOCKS)
    (tmp_path / "reports").mkdir()
    (taken := tmp_path / "reports" / "profile.trace.json").write_text("mine")
    specs = (f"{tmp_path}/mine.py:{name}" for name in ("Scaled", "Fragile"))
    options = "--shape", "1x4x3x5x6", "--seconds", 0.02, "--device", "cpu", "--json"
    done = fambench("profile", *specs, *options, cwd=tmp_path, status=1)

    *rows, lost = json.loads(done.stdout)
    assert (lost["attention"], lost["status"], lost["share"]) == ("Fragile", "failed", None)
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    (product,) = (row for row in rows if row["operator"] == "mul")
    assert (product["line"], product["operations"], product["advice"]) == ("mine.py:13", 360, None)
    assert product["line_waits_for"] == "item()" and product["over_ceiling"] > 0
    trace = (tmp_path / "reports" / "profile-2.trace.json").read_text()
    assert taken.read_text() == "mine" and "mine.py:13" in trace
    assert str(tmp_path) not in trace + done.stdout


def test_a_trace_never_replaces_a_file(tmp_path):
    (notes := tmp_path / "notes.json").write_text("mine")
    assert "never replaced" in fambench("profile", "se", "--trace", notes, status=2).stderr
    assert notes.read_text() == "mine"


def planned(request):
    return api.plan(request, "", Progress(True), "cpu", None, None, "local")


def profiles_in(plan):
    return [str(job.cell) for job in plan.jobs if job.phase == "profile"]


def small(*only, **more):
    settings = {"only": only, "blocks": ["se"], "networks": [], "block_shape": "1x4x8x8"}
    return read_request("smoke").plus(settings | more)


def test_a_run_profiles_whenever_it_times_and_again_with_retime(tmp_path):
    assert profiles_in(planned(small("count"))) == []
    assert profiles_in(planned(small("time", profile={"blocks_alone": False}))) == []
    plan, store = planned(small("time")), Store(tmp_path)
    assert profiles_in(plan) == ["profile se 1x4x8x8 float32 inference"]
    for job in plan.jobs:
        store.write_outcome(job.key, Outcome())
    assert plan.pending(store, print) == []
    assert "profile" in [job.phase for job in replace(plan, retime=True).pending(store, print)]


class PlannedError(Exception):
    pass


def planned_by(monkeypatch, command, *specs, **options):
    def stop(request, *_, **__):
        raise PlannedError(planned(request))

    for module in (measure, profile):
        monkeypatch.setattr(module, "measured", stop)
    with pytest.raises(PlannedError) as stopped:
        command(list(specs), **options)
    return stopped.value.args[0]


def test_the_time_command_profiles_nothing(monkeypatch):
    assert profiles_in(planned_by(monkeypatch, measure.time, "se", shape="1x4x8x8")) == []


@pytest.mark.parametrize("specs", [["se"], ["none", "se"]])
def test_a_bare_network_is_profiled_only_when_asked_for(monkeypatch, specs):
    options = {"network": ["unet"], "shape": "1x1x32x32", "width": 0.0625, "backward": True}
    plan = planned_by(monkeypatch, profile.profile, *specs, **options)
    cells = [f"profile unet {name} 1x1x32x32 float32 forward+backward" for name in specs]
    assert profiles_in(plan) == [*cells, "profile-ceilings"]
    assert {job.phase for job in plan.jobs} == {"profile"}
