"""Shared files hold no absolute path, and no control character reaches any output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fambench
from fambench.errors import printable, without_folders
from tests import commands

BLOCK = """
from torch import nn
class B(nn.Identity):
    def __init__(self, channels, weights=None, read=False):
        super().__init__()
        if read:
            open('/data/Ward 3, West/w.pt')
"""
SUITE = 'blocks=["none"]\nnetworks=[]\nblock_shape="1x16x8x8"\n[count]\npeers=false\naudit=false\n'
FOLDERS = st.lists(
    st.text("aZ3 ,;:()'-", max_size=6).map(lambda rest: f"Secret{rest}x"), min_size=1, max_size=3
)


@given(
    FOLDERS, st.sampled_from(["No file {!r}.", "No file {} here", "B,weights={},k=3", "file://{}"])
)
def test_folders_are_cut_from_any_path(folders, sentence):
    shown = without_folders(sentence.format("/".join(["", *folders, "w.pt"])))
    assert "Secret" not in shown and "w.pt" in shown


@pytest.mark.parametrize(
    "text",
    [
        "x = a / b / c",
        "`h//2 + w//2`",
        "store/cells/a.json",
        "https://example.org/a/b",
        "(a)/(b)/c",
    ],
)
def test_what_is_no_absolute_path_stays(text):
    assert without_folders(text) == text


@given(st.text())
def test_printable_text_is_printable(text):
    assert printable(text).isprintable()


def test_options_and_errors_leave_nothing_private_in_the_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.py").write_text(BLOCK)
    (tmp_path / "t.toml").write_text(SUITE)
    specs = ["b.py:B,weights='/home/someone/w.pt'", "b.py:B,read=True", 'b.py:B,weights="\x1b[2J"']
    words = [word for spec in specs for word in ("--attention", spec)]
    done = commands.fambench("run", "t.toml", "--only", "count", "--out", "cli", *words, status=1)
    fambench.run(
        "t.toml", attention="b.py:B,weights=/home/someone/w.pt", only="count", out="api", quiet=True
    )
    assert "\x1b" not in done.stdout + done.stderr
    shared = [
        path
        for path in tmp_path.glob("*/**/*.*")
        if "store" not in path.parts and path.suffix not in (".png", ".pdf")
    ]
    assert len(shared) > 10
    for path in shared:
        for private in ("someone", "Ward 3", str(tmp_path), "\x1b"):
            assert private not in path.read_text(), path
