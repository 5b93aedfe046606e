"""A report holds what its run can speak to, and stays short."""

import gzip
import re

import numpy as np
import pytest

from fambench import load
from fambench.analysis.findings import Findings
from fambench.analysis.paper.claims import claims
from fambench.report.build import report_files
from tests.made_up import count_cell, run_of, time_cell, train_cells


def report_of(cells):
    return report_files(run_of(cells), lambda key: None)["report.md"].decode()


def test_the_markdown_of_a_large_run_is_short_until_it_is_unfolded():
    generator, cells = np.random.default_rng(0), []
    for number in range(12):
        for block in ["none", *(f"block-{n}" for n in range(20))]:
            cells.append(count_cell(block, 1000, 10**6, f"network-{number}", kind="count-trained"))
            dices = generator.normal(0.6, 0.02, (3, 8))
            cells += train_cells(block, dices, network=f"network-{number}")
    report = report_of(cells)
    unfolded = re.sub(r"<details>.*?</details>", "", report, flags=re.S)
    assert len(unfolded.split()) < 2000 < len(report.split())
    assert len(report.encode()) < 2**20


@pytest.mark.parametrize(("block", "is_shown"), [("fam", True), ("se", False)])
def test_the_fam_papers_tables_need_fam(block, is_shown):
    report = report_of([count_cell(name, 1000, 10**6) for name in ("none", block)])
    assert ("Table 3" in report, "claim" in report) == (is_shown, is_shown)


def test_a_time_from_a_busy_machine_is_not_given_as_the_answer():
    calm = time_cell({"none": 100, "se": 150}, noise=0)
    group = calm.outcome.result
    timings = group.timings.model_copy(update={"waited_share": 0.5})
    outcome = calm.outcome.model_copy(
        update={"result": group.model_copy(update={"timings": timings})}
    )
    assert "50.0 ms an image (50%)" in report_of([calm])
    assert "ms an image" not in report_of([calm.model_copy(update={"outcome": outcome})])


def test_on_an_h100_fam_is_faster_than_cbam_in_five_networks_of_six(shared_data, tmp_path):
    stored = shared_data.parent / "gpu" / "h100-results.json.gz"
    (tmp_path / "results.json").write_bytes(gzip.decompress(stored.read_bytes()))
    (mixed,) = [c for c in claims(Findings(load(tmp_path).results)) if c.verdict == "mixed"]
    assert "5 significantly for, 1 significantly against" in mixed.evidence
