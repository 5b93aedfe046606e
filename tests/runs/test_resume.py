"""Running again does only what is missing, and bad blocks cost only their own cells."""

import pytest
from torch import nn

import fambench
from tests import commands
from tests.commands import read_csv, repeatable, tiny_suite

SCALED = """
from torch import nn
from helper import FACTOR
class Scaled(nn.Module):
    def forward(self, x, mask=None, prior=None):
        return x * (FACTOR + prior)
"""
RESEEDING_NETWORK = """
import torch
from torch import nn
torch.manual_seed(123)
def build():
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 1))
"""
BAD_BLOCKS = """
import ctypes, time, torch
from torch import nn
class Segfault(nn.Module):
    def forward(self, x):  # where only timing goes, so that the check lets it through
        if torch.is_inference_mode_enabled() and not x.is_meta:
            ctypes.string_at(0)
        return x * 2
class Hang(nn.Module):
    def forward(self, x):
        if self.training and len(x) > 2 and not x.is_meta:
            time.sleep(600)
        return x * 2
class Greedy(nn.Module):
    def forward(self, x):
        if self.training and len(x) > 2:
            torch.empty(2**46)
        return x * 2
class Detached(nn.Module):
    def forward(self, x):
        return x.detach() * 2
"""


def test_only_missing_work_is_done(tmp_path):
    (tmp_path / "scaled.py").write_text(SCALED)
    (tmp_path / "helper.py").write_text("FACTOR = 1")
    suite, out, stamps = tiny_suite(tmp_path), tmp_path / "out", {}

    def measured(**options):
        run = fambench.run(suite, out=out, quiet=True, jobs=1, **options)
        assert run.failures == []
        now = {
            cell: (out / "store" / "cells" / f"{cell.key}.json").stat().st_mtime_ns
            for cell in (c.model_copy(update={"outcome": None}) for c in run.results.cells)
        }
        fresh = {
            (cell.kind, cell.block) for cell, stamp in now.items() if stamps.get(cell.key) != stamp
        }
        stamps.update({cell.key: stamp for cell, stamp in now.items()})
        return fresh

    own = f"{tmp_path / 'scaled.py'}:Scaled"
    kinds = "check", "count-block", "count-network", "count-trained", "profile", "train"
    own_cells = {(kind, "Scaled") for kind in kinds}
    groups = {(f"time-{kind}", None) for kind in ("blocks", "network", "sites", "trained")}
    measured()
    assert measured() == set()
    assert measured(attention=own) == own_cells | groups
    (tmp_path / "helper.py").write_text("FACTOR = 2")
    assert measured(attention=own) == own_cells | groups
    assert measured(seeds=2) == {("train", block) for block in ("none", "se", "fam")}

    victim = fambench.load(out).results.of_kind("train")[0]
    (out / "store" / "cells" / f"{victim.key}.json").write_text("{")
    assert fambench.load(out).table3.status.tolist() == ["missing", "collapsed", "collapsed"]
    assert measured(seeds=2) == {("train", "none")}
    assert len(list((out / "store" / "history").iterdir())) >= 3


def test_results_do_not_depend_on_jobs_and_notebook_classes_reach_workers(tmp_path):
    class Mine(nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.gate = nn.Conv2d(channels, 1, 1)

        def forward(self, x):
            return x * self.gate(x).sigmoid()

    options = {"attention": {"mine": Mine}, "only": "count,train", "quiet": True}
    one, two = (
        fambench.run(tiny_suite(tmp_path), jobs=n, out=tmp_path / str(n), **options) for n in (1, 2)
    )
    assert repeatable(one.results) == repeatable(two.results)
    assert one.table2.set_index("attention").params["mine"] == 17
    assert one.table3.attention.tolist() == ["none", "se", "fam", "mine"]


def test_what_a_users_file_does_on_import_changes_no_cell(tmp_path):
    (tmp_path / "net.py").write_text(RESEEDING_NETWORK)
    settings = {
        "blocks": [f"{tmp_path / 'net.py'}:nn.Identity"],
        "train": {"networks": None, "backend": "tuned"},
    }
    run = fambench.run(
        tiny_suite(tmp_path),
        networks=f"{tmp_path / 'net.py'}:build",
        settings=settings,
        only="train",
        jobs=1,
        out=tmp_path / "out",
        quiet=True,
    )
    bare, same = (cell.outcome for cell in run.results.of_kind("train"))
    assert (bare.result.losses, bare.environment.threads) == (same.result.losses, 1)
    assert run.table3.train_backend.tolist() == ["tuned", "plain"]


def test_bad_blocks_leave_holes_and_the_rest_finish(tmp_path):
    (tmp_path / "bad.py").write_text(BAD_BLOCKS)
    suite = tiny_suite(
        tmp_path,
        ('"se", "fam"', '"se"'),
        ("checkpoint_seconds", "hang_seconds = 15\ncheckpoint_seconds"),
        ("[time]", "[time]\nsites = false\nnetwork_modes = []"),
    )
    added = [
        word
        for name in ("Segfault", "Hang", "Greedy", "Detached")
        for word in ("--attention", f"bad.py:{name}")
    ]
    commands.fambench("run", suite, *added, "--out", "out", cwd=tmp_path, status=1)
    table2, table3 = (
        {row["attention"]: row for row in read_csv(tmp_path / "out" / f"table{n}.csv")}
        for n in (2, 3)
    )
    assert "SIGSEGV" in table2["Segfault"]["reason"]
    assert [name for name, row in table2.items() if not row["latency_ms"]] == ["Segfault"]
    assert [name for name, row in table3.items() if row["dsc"]] == ["none", "se", "Segfault"]
    assert all(row["params"] for row in table3.values())
    assert "No progress for 15 s" in table3["Hang"]["reason"]
    assert table3["Greedy"]["status"] == "out of memory"
    assert "no gradient reaches the input" in table3["Detached"]["reason"]
    assert "SIGSEGV" in (tmp_path / "out" / "report.html").read_text()


def test_a_block_too_big_for_one_size_is_no_failure(tmp_path):
    suite = tiny_suite(tmp_path, ("1x16x32x32", "1x16x652x752"), ('"se", "fam"', '"non-local"'))
    run = fambench.run(suite, only="count,time", out=tmp_path / "out", quiet=True)
    row = run.table2.iloc[0]
    assert (run.failures, row.status, row.latency_ms) == ([], "not applicable", None)
    assert row.macs > 2 * 8 * (652 * 752) ** 2
    assert run.table3.latency_ms.notna().all()


@pytest.mark.cuda
def test_a_whole_run_on_a_gpu(tmp_path):
    run = fambench.run(tiny_suite(tmp_path), devices=[0], out=tmp_path / "out", quiet=True)
    assert (run.failures, set(run.table3.device)) == ([], {"cuda"})
    assert run.timings.event_ms.notna().all()
