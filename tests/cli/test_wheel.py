"""The wheel holds all that a run needs outside the checkout."""

import shutil
import subprocess
import sys
from zipfile import ZipFile

from tests.commands import ROOT


def test_the_wheel_has_every_source_file_suite_and_template(tmp_path):
    source = tmp_path / "source"
    for folder in ("fambench", "suites"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-c",
        "from setuptools.build_meta import build_wheel; build_wheel('..')",
    ]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    assert packed == {name.replace("suites/", "fambench/suites/") for name in expected}
