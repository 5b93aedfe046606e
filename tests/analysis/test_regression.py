"""The regression gate."""

from xml.etree import ElementTree

import numpy as np
import pytest

from fambench import InputError
from fambench.analysis.regression import Tolerances, compare
from fambench.cli.options import share
from fambench.records.base import Absence
from fambench.records.results import Outcome
from fambench.report.regression_report import gate_markdown, junit_xml
from tests.made_up import MACHINE, count_cell, run_of, time_cell, train_cells


def failures(base, new, **tolerances):
    checks = compare(run_of(base), run_of(new), Tolerances(**tolerances))
    return [(check.quantity, check.status) for check in checks if check.fails]


def test_exact_quantities_are_gated_by_default():
    base = [count_cell("se", 100, 5000)]
    assert failures(base, [count_cell("se", 101, 4000)]) == [("params", "regressed")]
    assert failures(base, [count_cell("se", 101, 5000)], counts=0.02) == []
    assert failures(base, [count_cell("se", 100, 0, unknown={"fft": 1})]) == [
        ("uncounted operators", "regressed")
    ]


def test_a_missing_or_failed_cell_fails_and_a_new_one_does_not():
    se, fam = count_cell("se", 1, 1), count_cell("fam", 1, 1)
    broken = fam.model_copy(
        update={"outcome": Outcome(absence=Absence(status="failed", reason="boom"))}
    )
    assert failures([se, fam], [se]) == failures([se], [se, broken]) == [("cell", "missing")]
    assert failures([se], [se, fam]) == []
    unmeasured = fam.model_copy(update={"outcome": None})
    for base in ([broken], [unmeasured], [se, broken]):
        assert ("cell", "no base") in failures(base, [se, fam])
    assert failures([time_cell({"none": 1, "se": 2})], [time_cell({"none": 1})]) == [
        ("cell", "missing")
    ]


def test_time_needs_opting_in_size_and_significance():
    base = [time_cell({"none": 100, "fam": 120})]

    def after(none, fam, noise=0.002):
        return [time_cell({"none": none, "fam": fam}, noise, seed=1)]

    with pytest.raises(InputError, match="share no figure that is being compared"):
        failures(base, after(100, 150))
    assert failures(base, after(100, 150), time=0.1) == [("time over none", "regressed")]
    assert failures(base, after(100, 126), time=0.1) == []
    assert failures(base, after(100, 125, noise=0.3), time=0.0) == []
    assert failures(base, after(200, 240), time=0.0) == []  # a slower day


@pytest.mark.parametrize(
    "load", [{"waited_share": 0.2}, {"load_share": 0.5}, {"gpu_was_shared": True}]
)
def test_load_keeps_time_from_being_decided_and_compare_says_so(load):
    slower = time_cell({"none": 100, "fam": 200})
    group = slower.outcome.result
    loaded = group.model_copy(update={"timings": group.timings.model_copy(update=load)})
    slower = slower.model_copy(
        update={"outcome": slower.outcome.model_copy(update={"result": loaded})}
    )
    checks = compare(
        run_of([time_cell({"none": 100, "fam": 120})]), run_of([slower]), Tolerances(time=0.1)
    )
    assert [(check.status, check.fails) for check in checks] == [("disturbed", False)]
    assert "kept 1 of the times from being decided" in gate_markdown(checks)


def test_memory():
    base, new = (
        [time_cell({"none": 1, "fam": 1}, peaks={"none": 100, "fam": peak})] for peak in (100, 110)
    )
    assert failures(base, new, memory=0.2) == []
    assert failures(base, new, memory=0.05) == [("peak_bytes", "regressed")]


def test_dsc_needs_size_and_significance():
    def trained(mean, noise=0.002, seeds=3):
        return train_cells(
            "none",
            mean + noise * np.random.default_rng(round(100 * mean)).standard_normal((seeds, 8)),
        )

    assert failures(trained(0.7), trained(0.69), dsc=0.02) == []
    assert failures(trained(0.7), trained(0.66, noise=0.1), dsc=0.001) == []
    assert failures(trained(0.7), trained(0.6), dsc=0.02) == [("dsc", "regressed")]
    with pytest.raises(InputError, match="two or more seeds"):
        failures(trained(0.7, seeds=1), trained(0.6, seeds=1), dsc=0.02)
    with pytest.raises(
        InputError, match="lung masks' source is automatic in the base and supplied"
    ):
        compare(
            run_of(trained(0.7)), run_of(trained(0.7), lung_masks="supplied"), Tolerances(dsc=0.01)
        )


def test_unlike_hardware_is_refused_only_where_it_matters():
    other = MACHINE.model_copy(update={"processor": "Other"})
    base, new = (
        [time_cell({"none": 1, "se": 2}, environment=machine)] for machine in (MACHINE, other)
    )
    assert failures(base, new, memory=0.1) == []
    with pytest.raises(InputError, match="hardware is Test, 2 threads in the base and Other"):
        failures(base, new, time=0.1)


def test_junit_and_markdown_name_the_regression():
    checks = compare(
        run_of([count_cell("<a|b>", 1, 5)]), run_of([count_cell("<a|b>", 2, 5)]), Tolerances()
    )
    suite = ElementTree.fromstring(junit_xml(checks))[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "0"]
    assert "<a|b>" in suite.find("testcase[failure]").get("classname")
    assert (
        r"| regressed | count-network unet \<a\|b\> 1x1x672x752 | params | 1 to 2"
        in gate_markdown(checks)
    )


def test_a_tolerance_that_could_be_read_two_ways_is_refused():
    assert [share(text) for text in ("5%", "0.05", "150%")] == [0.05, 0.05, 1.5]
    with pytest.raises(InputError, match="as 5%"):
        share("5")


@pytest.mark.parametrize(("noise", "status"), [(0.001, "same"), (0.3, "unresolved")])
def test_a_change_lost_in_noise_is_not_called_the_same(noise, status):
    def run(seed):
        spread = noise * np.random.default_rng(seed).standard_normal((3, 8)) / 3
        timed = time_cell({"none": 100, "fam": 120}, noise, seed=seed)
        return run_of([timed, *train_cells("none", 0.6 + spread - spread.mean())])

    checks = compare(run(0), run(1), Tolerances(time=0.02, dsc=0.01))
    assert [(check.status, check.fails) for check in checks] == [(status, False)] * 2
    assert "Not compared: memory;" in gate_markdown(checks)
    assert ("| unresolved |" in gate_markdown(checks)) == (status == "unresolved")


def test_junit_stays_well_formed_and_counts_what_could_not_be_compared():
    checks = compare(
        run_of([count_cell("a\x1bb", 1, 5)]), run_of([count_cell("c", 1, 5)]), Tolerances()
    )
    suite = ElementTree.fromstring(junit_xml(checks))[0]
    assert suite.get("errors") == "1"
    assert r"a\x1bb" in suite.find("testcase[error]").get("classname")
