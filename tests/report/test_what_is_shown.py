"""A report holds what its run can speak to, and stays short."""

import gzip
import re

import numpy as np
import pytest

from fambench import load
from fambench.analysis.findings import Findings
from fambench.analysis.paper.claims import claims
from fambench.report.build import report_files
from tests.made_up import at_two_budgets, count_cell, run_of, time_cell, train_cells


def report_of(cells):
    return report_files(run_of(cells), lambda key: None)["report.md"].decode()


def test_a_network_that_pads_the_image_is_named_beside_its_shape():
    cells = [
        count_cell(block, params, 100, network, shape=(1, 1, 48, width))
        for network, width in (("fcn", 64), ("unet", 48))
        for block, params in (("none", 10), ("se", 12))
    ]
    assert "Counts are at full width, 1x1x48x48 (1x1x48x64 in fcn)." in report_of(cells)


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


def test_counts_and_times_of_different_models_name_their_scales():
    timed = time_cell({"none": 100, "se": 150}, noise=0)
    narrowed = timed.outcome.result.model_copy(update={"width": 0.125})
    outcome = timed.outcome.model_copy(update={"result": narrowed})
    counts = [count_cell("none", 1000, 10**6), count_cell("se", 1100, 10**6)]
    report = report_of([*counts, timed.model_copy(update={"outcome": outcome})])
    assert re.search(r"At full width, \S+ it adds 100 .* At width 0.125, \S+ it adds 50.0", report)
    assert "| Latency (ms), width 0.125" in report


def test_a_run_lost_at_the_short_budget_is_named_and_no_time_is_claimed():
    dices = np.random.default_rng(0).normal(0.6, 0.002, (2, 3, 8))
    cells = [*at_two_budgets("none", dices[0]), *at_two_budgets("se", dices[1] + 0.1)]
    lost = cells[-1].outcome.result.model_copy(update={"outcome": "diverged", "scores": None})
    outcome = cells[-1].outcome.model_copy(update={"result": lost})
    report = report_of([*cells[:-1], cells[-1].model_copy(update={"outcome": outcome})])
    assert "a run at the shorter budget has no score" in report
    assert "train unet se at 25% of the steps" in report
    assert "Latency" not in report


def test_a_seed_that_did_not_learn_is_named():
    cells = [*at_two_budgets("none", [[0.6] * 8] * 3)]
    cells += at_two_budgets("se", [[0.01] * 8, [0.7] * 8, [0.7] * 8])
    assert "It did not learn under 1 of 3 seeds" in report_of(cells)
