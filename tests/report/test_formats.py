"""Users' names stay text in every format, and real CT stays out of what is shared."""

import html
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fambench.data.cache import prepare
from fambench.report.build import report_files
from fambench.report.document import Column, Document, Section, Table, Value
from fambench.report.formats.markdown import markdown
from fambench.report.side_by_side import side_by_side
from fambench.report.style import looks_for
from tests.commands import read_csv
from tests.made_up import run_of, time_cell, train_cells

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def pdf_text(path):
    return subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True)


@given(st.text("ab_*`<>|&~$[]()\\!#:@=-", min_size=1, max_size=12))
def test_any_name_survives_a_markdown_table(name):
    table = Table("t", "T", [Column("Block"), Column("Next")], [[Value(name), Value("1")]])
    rendered = GITHUB.render(markdown(Document("D", "S", [Section("S", [table])])))
    cells = re.findall(r"<td[^>]*>(.*)</td>", rendered)
    assert "<" not in cells[0]
    assert list(map(html.unescape, cells)) == [name, "1"]


def test_names_in_markdown_and_csv(crowded, names):
    rendered = GITHUB.render((crowded / "report.md").read_text())
    assert all(f">{html.escape(name, quote=False)}</td>" in rendered for name in names)
    assert "<b>" not in rendered
    listed = [row["attention"] for row in read_csv(crowded / "table3.csv")]
    assert listed == ["none", *("'=1+1" if name == "=1+1" else name for name in names)]


@needs("pdftotext")
def test_names_in_plots(crowded, names):
    for figure in ("pareto", "convergence"):
        text = pdf_text(crowded / "figures" / f"{figure}.pdf")
        assert [name for name in names if name not in text] == []


@needs("pdflatex")
@needs("pdftotext")
def test_every_table_compiles_with_latex(crowded):
    inputs = "".join(
        rf"\input{{tables/{path.name}}}\clearpage" for path in (crowded / "tables").iterdir()
    )
    source = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    source += rf"\begin{{document}}{inputs}\end{{document}}"
    (crowded / "all.tex").write_text(source)
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"],
        cwd=crowded,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:]
    text = pdf_text(crowded / "all.pdf")
    assert [name for name in ("<b>", "a|b", "b%", "=1+1", "\\input{x}&#") if name not in text] == []


def test_twenty_blocks_each_have_their_own_look(names):
    assert len(set(looks_for(["none", *names]).values())) == 21


@pytest.mark.parametrize("synthetic", [True, False])
def test_pictures_of_real_cases_go_to_their_own_page(synthetic):
    examples = dict(np.load(prepare(None, (32, 32)).examples))
    results = run_of(train_cells("none", [[0.6] * 8]), synthetic=synthetic)
    files = report_files(results, lambda key: examples if key == results.data.key else None)
    assert ("cases.html" in files, "figures/prior-stages.png" in files) == (
        not synthetic,
        synthetic,
    )
    assert files["report.html"].count(b"<img") == 1 + 2 * synthetic


def test_side_by_side_keeps_unlike_lung_masks_apart():
    def run(ms, masks):
        return run_of(
            [
                time_cell({"none": ms, "se": 2 * ms}, noise=0),
                *(c for b in ("none", "se") for c in train_cells(b, [[0.625] * 8])),
            ],
            lung_masks=masks,
        )

    alike = markdown(side_by_side({"a": run(10, "automatic"), "b": run(30, "automatic")}))
    assert "| se | 20.0 | 60.0 | 2.000" in alike
    assert "62.50" in alike
    assert "62.50" not in markdown(
        side_by_side({"a": run(10, "automatic"), "b": run(30, "supplied")})
    )
