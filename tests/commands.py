"""Running the command as users do, on a suite small enough for tests."""

import csv
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
TINY_SUITE = """
extends = "smoke"
blocks = ["se", "fam"]
networks = ["unet"]
block_shape = "1x16x32x32"
checkpoint_seconds = 0.05
[count]
peers = false
audit = false
network_shape = "1x1x32x32"
[time]
seconds = 0.05
processes = 1
threads = 1
ceilings = false
network_shape = "1x1x32x32"
network_width = 0.0625
[train]
size = "32x32"
steps = 12
"""


def command(*words):
    return [sys.executable, "-m", "fambench", *map(str, words)]


def fambench(*words, cwd=None, status=0, **environment):
    """The finished process, after checking its exit status and that it shows no traceback."""
    done = subprocess.run(
        command(*words), cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def tiny_suite(folder, *changes):
    """Each change is a pair of old and new text."""
    text = TINY_SUITE
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    path = Path(folder) / "tiny.toml"
    path.write_text(text)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def repeatable(results):
    """All that must be the same on every run: each cell's result, without any time."""
    return {
        str(cell): cell.outcome.result.model_dump(exclude={"seconds"})
        for cell in results.cells
        if cell.kind in ("train", "floors", "count-block", "count-network")
    }
