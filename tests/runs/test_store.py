"""The store and the run folder, with no cell run."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from fambench import InputError, api, build_network, load
from fambench.errors import StorageError
from fambench.records.keys import UNSEALED
from fambench.records.results import Outcome
from fambench.storage.atomic import write_atomically
from fambench.storage.folder import RunFolder
from fambench.storage.store import Store
from fambench.training.checkpoint import as_safetensors
from tests.commands import fambench, read_csv, tiny_suite

STORED_RUNS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("stored", STORED_RUNS, ids=lambda path: path.name)
def test_a_run_stored_by_an_earlier_release_opens_whole(stored, tmp_path):
    """These folders are never remade: a change of format adds one, and a migration."""
    folder = shutil.copytree(stored, tmp_path / "run")
    from_store = load(folder).results
    assert all(cell.outcome for cell in from_store.cells)
    assert (
        load(
            shutil.copytree(stored, tmp_path / "bare", ignore=shutil.ignore_patterns("store"))
        ).results
        == from_store
    )
    fambench("report", folder)
    # The leaderboard is an opinion, whose rules may improve.
    for name in {path.name for path in stored.glob("*.csv")} - {"leaderboard.csv"}:
        for then, now in zip(read_csv(stored / name), read_csv(folder / name), strict=True):
            # Wording may change, and figures may not.
            then = {key: value for key, value in then.items() if not key.endswith("reason")}
            for unit in ("steps", "seconds"):  # now `_to_target`, by a fairer rule
                then.pop(f"{unit}_to_baseline", None)
            assert then.items() <= now.items()
    weights = [row["weights"] for row in read_csv(folder / "runs.csv") if row["attention"] == "fam"]
    build_network("unet", "fam", 1 / 64).load_state_dict(load_file(folder / weights[0]))


@pytest.mark.parametrize(
    "damage", [lambda t: t[:20], lambda t: t.replace("1.5", "2.5"), lambda t: "[]", lambda t: ""]
)
def test_a_damaged_record_is_named_and_counts_as_missing(tmp_path, damage):
    store, notes = Store(tmp_path), []
    store.write_outcome("k", Outcome(seconds=1.5))
    assert store.read_outcome("k").seconds == 1.5
    store.cell_path("k").write_text(damage(store.cell_path("k").read_text()))
    assert store.read_outcome("k", notes.append) is None
    assert "k.json is damaged" in notes[0]


def test_results_json_alone_gives_a_report_and_is_left_as_it_is(tmp_path):
    shutil.copy(STORED_RUNS[0] / "results.json", tmp_path)
    fambench("report", tmp_path)
    assert (tmp_path / "results.json").read_bytes() == (
        STORED_RUNS[0] / "results.json"
    ).read_bytes()
    assert "Table 3" in (tmp_path / "report.html").read_text()


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write({"results.json": json.dumps({"format_version": 99}).encode()}, print)
    for attempt in (folder.load, folder.claimed().__enter__):
        with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
            attempt()


@pytest.mark.parametrize("name", ["report.md", "results.json", "store/notes.txt"])
def test_a_users_files_are_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="will not replace it"), RunFolder(tmp_path).claimed():
        pass
    assert (tmp_path / name).read_text() == "mine"


def test_only_our_stale_outputs_are_removed(tmp_path):
    folder = RunFolder(tmp_path)
    folder.write({"figures/old.png": b"1", "report.md": b"1"}, print)
    (tmp_path / "figures" / "mine.png").write_text("mine")
    folder.write({"report.md": b"2"}, print)
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.png"]
    with pytest.raises(InputError, match=r"mine\.png exists"):
        folder.write({"figures/mine.png": b"2"}, print)


def test_an_edited_output_is_kept(tmp_path):
    folder, notes = RunFolder(tmp_path), []
    folder.write({"report.md": b"1", "old.tex": b"1", "same.csv": b"1"}, notes.append)
    for name in ("report.md", "old.tex"):
        (tmp_path / name).write_text(f"my {name}")
    folder.write({"report.md": b"2", "same.csv": b"2"}, notes.append)
    kept = sorted(path.read_text() for path in tmp_path.glob("*.edited-*"))
    assert (kept, len(notes)) == (["my old.tex", "my report.md"], 2)
    assert (tmp_path / "report.md").read_text() == "2"


def test_a_store_that_lost_its_cells_does_not_empty_the_results(tmp_path):
    folder = shutil.copytree(STORED_RUNS[0], tmp_path / "run")
    shutil.rmtree(folder / "store" / "cells")
    fambench("report", folder)
    assert load(folder).results == load(STORED_RUNS[0]).results


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path).claimed(), pytest.raises(InputError, match="Another run"):
        RunFolder(tmp_path).claimed().__enter__()
    with RunFolder(tmp_path).claimed():
        pass


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        write_atomically(tmp_path / "file", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}


def test_resuming_an_older_folder_says_what_is_measured_again_and_keeps_its_records(tmp_path):
    folder = shutil.copytree(STORED_RUNS[0], tmp_path / "run")
    old = {path: path.read_bytes() for path in (folder / "store").glob("[cw]*/*")}
    done = fambench("run", tiny_suite(tmp_path), "--only", "count", "--out", folder)
    assert "made by fambench 0.1.0" in done.stderr
    assert "measured again: 1 count-block, 2 count-network" in done.stderr
    assert {path: path.read_bytes() for path in old} == old
    (kept,) = (folder / "store" / "history").iterdir()
    assert kept.read_bytes() == (STORED_RUNS[0] / "results.json").read_bytes()


def pulled_into(folder, edit=('"params":132', '"params":64')):
    """A newer results.json arrives, as from `git pull`, beside an older store."""
    text = (folder / "results.json").read_text()
    assert edit[0] in text
    (folder / "results.json").write_text(newer := text.replace(*edit))
    return newer


@pytest.mark.parametrize("was_rebuilt", [False, True])
def test_a_newer_results_file_is_not_shadowed_by_an_older_store(tmp_path, was_rebuilt):
    folder = shutil.copytree(STORED_RUNS[0], tmp_path / "base")
    if was_rebuilt:
        api.write_report(RunFolder(folder), print)
    newer = pulled_into(folder)
    assert load(folder).table2.params.tolist() == [64, 128]
    assert (
        "64 to 132"
        in fambench("compare", folder, STORED_RUNS[0], "--out", tmp_path / "c", status=1).stdout
    )
    api.write_report(RunFolder(folder), print)
    assert (folder / "results.json").read_text() == newer


def test_a_results_file_opens_as_itself_under_any_name(tmp_path):
    folder = shutil.copytree(STORED_RUNS[0], tmp_path / "run")
    (folder / "baseline.json").write_text(pulled_into(shutil.copytree(folder, tmp_path / "other")))
    assert [load(folder / n).table2.params[0] for n in ("baseline.json", "results.json")] == [
        64,
        132,
    ]
    fambench("report", folder / "baseline.json", cwd=tmp_path)
    assert read_csv(tmp_path / "reports" / "baseline" / "table2.csv")[0]["params"] == "64"
    assert load(folder).table2.params[0] == 132


@given(st.integers(0, 10_000))
def test_damage_anywhere_in_a_checkpoint_is_found(tmp_path_factory, place):
    store, notes = Store(tmp_path_factory.mktemp("store")), []
    state = as_safetensors({"weights": torch.arange(100.0)}, {"sha256": UNSEALED})
    store.write_checkpoint("k", state)
    assert store.read_checkpoint("k", notes.append) == state
    assert load_file(store.checkpoint_path("k"))["weights"][99] == 99
    content = bytearray(store.checkpoint_path("k").read_bytes())
    content[place % len(content)] ^= 1
    store.checkpoint_path("k").write_bytes(content)
    assert (store.read_checkpoint("k", notes.append), len(notes)) == (None, 1)
