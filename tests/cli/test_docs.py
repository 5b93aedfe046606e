"""The manual's examples run as written, and its links and keys are real."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fambench.runs.suite import _tables, load_suite
from tests.commands import ROOT
from tests.tasks import folders

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES.append(ROOT / "tests" / "benchmarks" / "README.md")


def examples(page):
    return re.findall(r"^```(sh|python|toml|csv)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.stem)
def test_examples_run(page, tmp_path, request):
    """An example that opens with a file's name is that file. Other sh and python ones are run."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if page.stem == "data":
        write_sample_data(tmp_path / "my-data")
    if page.stem == "guides":
        folders.volumes(tmp_path / "volumes")
        folders.classes(tmp_path / "photos")
    for language, text in examples(page):
        if "pretrained=True" in text:
            request.getfixturevalue("hub_weights")
        if named := re.match(r"# (\w+\.(py|toml))\n", text):
            (tmp_path / named[1]).write_text(text)
            assert language != "toml" or load_suite(tmp_path / named[1])
        elif language in ("sh", "python"):
            command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(
                command,
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, text + done.stderr
    if page.stem == "your-block":
        for output in ("report.html", "table2.csv", "table3.csv", "leaderboard.csv"):
            assert "MyBlock" in (tmp_path / "reports" / "smoke" / output).read_text()


def write_sample_data(folder):
    import cv2

    from fambench.data.cache import prepare

    phantom = prepare(None, (64, 64))
    for kind, plane in (("images", "image"), ("masks", "label"), ("lungs", "lung")):
        (folder / kind).mkdir(parents=True)
        for index in range(48):
            cv2.imwrite(
                folder / kind / f"patient{index // 8}_{index % 8}.png", phantom.sample(plane, index)
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]+)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_suite_key_has_a_row_in_the_table_of_keys():
    """A row's first cell names keys. One without a table's name is in the table before it."""
    documented, table = set(), ""
    for first_cell in re.findall(
        r"^\| (`[^|]+) \|", (ROOT / "docs" / "commands.md").read_text(), re.M
    ):
        table = ""
        for key in re.findall(r"`([\w.]+)`", first_cell):
            table = key.rpartition(".")[0] or table
            documented.add(f"{table}.{key.rpartition('.')[2]}".lstrip("."))
    tables = _tables()
    keys = {
        f"{name}.{key}".lstrip(".") for name, model in tables.items() for key in model.model_fields
    }
    assert keys - tables.keys() - documented == set()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_example():
    done = subprocess.run(
        ["actionlint", ROOT / "examples" / "github-actions.yml"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")
