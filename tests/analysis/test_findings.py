"""Statuses, verdicts, convergence, the leaderboard and the claims, on made-up records."""

import re
from itertools import chain, permutations

import numpy as np
import pytest

from fambench.analysis.findings import Findings
from fambench.analysis.latency import site_estimate
from fambench.analysis.leaderboard import leaderboard, pareto_front
from fambench.analysis.paper import printed as paper
from fambench.analysis.paper.audit import contradictions
from fambench.analysis.paper.claims import claims
from fambench.records.recipe import Recipe
from fambench.records.results import Gpu
from fambench.records.timing import RESIZE, SiteTimings, TimingGroup, Timings, Workload
from fambench.records.variant import Variant
from fambench.report.build import report_files
from fambench.report.exports.tables import leaderboard_rows, table3_row
from fambench.report.sections.answer import answers
from tests.made_up import (
    CBAM,
    FAM,
    MACHINE,
    NONE,
    SE,
    SHAPE,
    at_two_budgets,
    cell,
    count_cell,
    run_of,
    time_cell,
    train_cells,
)

GPU = MACHINE.model_copy(
    update={
        "device": "cuda",
        "gpu": Gpu(name="Made up", driver=None, max_clocks=None, cuda=None, cudnn=None),
    }
)


def dices(mean, seeds=3, patients=8, noise=0.002):
    return mean + noise * np.random.default_rng(round(1000 * mean)).standard_normal(
        (seeds, patients)
    )


def compared(block_dices, **run):
    bare = dices(0.6, *block_dices.shape)
    return Findings(
        run_of([*at_two_budgets("none", bare), *at_two_budgets("se", block_dices)], **run)
    )


def said(findings):
    return {
        each.block: f"{each.headline} {each.text}"
        for each in answers(findings, leaderboard(findings))
    }


def with_prior(fam, early_fam=None, prior_input=0.6, early_none=0.5):
    cells = [*at_two_budgets("none", dices(0.6), dices(early_none))]
    cells += at_two_budgets("fam", dices(fam), dices(early_fam or fam - 0.1))
    if prior_input:
        cells += at_two_budgets(
            "none", dices(prior_input), dices(prior_input - 0.1), control="prior-input"
        )
    return Findings(run_of(cells))


@pytest.mark.parametrize(
    ("run", "verdict", "words"),
    [
        ({}, "better", "better than no attention and than the prior as an input channel"),
        ({"early_fam": 0.62}, "head start", "After 25% of the training that gain was +12."),
        ({"prior_input": 0.651}, "same", "within a point of the prior as an input channel"),
        ({"prior_input": 0.7}, "worse", "worse than the prior as an input channel"),
        ({"prior_input": None}, "unresolved", "no network was trained with the prior as an input"),
        (
            {"early_none": 0.2, "early_fam": 0.21},
            "unresolved",
            "had not learned at the shorter budget",
        ),
    ],
)
def test_better_needs_a_lasting_gain_over_both_baselines(run, verdict, words):
    findings = with_prior(0.65, **run)
    assert findings.gains.overall(FAM).verdict == verdict
    assert words in said(findings)["fam"]
    assert re.search(r"changes DSC by \+(4\.9|5\.[01]) points", said(findings)["fam"])


def test_one_budget_gives_no_better_and_no_place_on_the_front():
    cells = [*train_cells("none", dices(0.6)), *train_cells("se", dices(0.7))]
    findings = Findings(run_of([*cells, time_cell({"none": 1, "se": 2}, kind="time-trained")]))
    assert (findings.gains.overall(SE).verdict, leaderboard(findings).front) == (
        "unresolved",
        {NONE},
    )
    assert "one budget only" in said(findings)["se"]


def test_the_answer_says_what_to_run_next():
    assert "run with --seeds 3" in said(compared(dices(0.9, seeds=1)))["se"]
    noisy = dices(0.6) + np.array([[0.02], [-0.02], [0.005]])
    assert re.search(r"one point, run with --seeds \d\d", said(compared(noisy))["se"])
    assert "needs more patients" in said(compared(dices(0.6) + np.linspace(-0.2, 0.2, 8)))["se"]


@pytest.mark.parametrize(
    ("block", "verdict"),
    [
        (dices(0.65), "better"),
        (dices(0.55), "worse"),
        (dices(0.603), "same"),
        (dices(0.61, noise=0.1), "unresolved"),
    ],
)
def test_verdicts(block, verdict):
    gain = compared(block).gains.overall(SE)
    assert gain.verdict == verdict
    assert gain.value == pytest.approx(block.mean() - dices(0.6).mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("block", "patients", "reason"),
    [
        (dices(0.9, seeds=1), 8, "one seed"),
        (dices(0.9, patients=5), 20, "fewer than 6 test patients"),
        (dices(0.9, patients=1), None, "no patient ids"),
        (dices(0.29), 8, "it is undertrained"),
    ],
)
def test_too_little_evidence_gives_no_verdict(block, patients, reason):
    gain = compared(block, patients=patients).gains.overall(SE)
    assert (gain.verdict, gain.reason, gain.estimate) == ("no verdict", reason, None)


def test_one_bad_or_missing_seed_marks_the_row_and_keeps_it_out_of_the_ranking():
    bare, good = train_cells("none", dices(0.6)), train_cells("fam", dices(0.7))
    collapsed = train_cells("fam", dices(0.7), outcome="collapsed")
    for last, status in (
        (collapsed[2], "collapsed"),
        (good[2].model_copy(update={"outcome": None}), "missing"),
    ):
        findings = Findings(run_of([*bare, *good[:2], last]))
        row = table3_row(findings, "unet", FAM)
        assert (row["status"], row["dsc_gain"], row["latency_ms"]) == (status, None, None)
        assert (row["dsc"] is None) == (status == "missing")  # not that of the other two seeds
        assert "Not in this run: count, time" in row["reason"]
        assert leaderboard(findings).entries[0].gain.value is None


def test_a_block_that_fails_in_one_network_is_not_ranked_on_the_others():
    cells = [
        time_cell({"none": 9, "se": 20, "fam": 10}, network=n, kind="time-trained")
        for n in ("unet", "fcn")
    ]
    for network, fam in (("unet", 0.9), ("fcn", 0.1)):
        for block, dice in (("none", 0.6), ("se", 0.65), ("fam", fam)):
            cells += at_two_budgets(block, dices(dice), network=network)
    board = leaderboard(Findings(run_of(cells)))
    se, fam = board.entries
    assert (se.block, se.gain.verdict, board.front) == (SE, "better", {NONE, SE})
    assert (fam.gain.verdict, fam.gain.reason) == ("no verdict", "it did not train in fcn")


def test_convergence_has_one_target_whichever_row_is_the_baseline():
    curves = [[0.9, 0.7, 0.5, 0.4], [0.8, 0.4, 0.2, 0.2], [0.9, 0.8, 0.7, 0.6]]
    for names in permutations(["none", "fam", "se"]):
        runs = (
            train_cells(name, dices(0.6, 1), losses=c)
            for name, c in zip(names, curves, strict=True)
        )
        findings = Findings(run_of(sorted(chain(*runs), key=lambda cell: cell.block != "none")))
        found = [findings.convergence("unet", Variant(block=name)) for name in names]
        assert [(each.steps_to_target, each.seconds_to_target) for each in found] == [
            (30, 4.5),
            (20, 3),
            (40, 6),
        ]
    assert (found[1].mean_loss, found[1].final_loss) == pytest.approx((0.4, 0.2))


def test_a_site_estimate_sums_sites_and_resizes_once_for_each_size():
    def group(shape, ms):
        wall = {"fam": [ms] * 6, str(RESIZE): [0.5] * 6}
        return TimingGroup(
            workload=Workload(shape=shape),
            variants=[FAM, RESIZE],
            timings=Timings(device="cpu", wall_ms=wall),
        )

    a, b, c = (1, 8, 4, 4), (1, 16, 4, 4), (1, 8, 2, 2)
    sites = SiteTimings(
        site_shapes={"net": [a, a, b, c]},
        groups=[group(a, 1), group(b, 10), group(c, 100)],
        prior_ms=9,
    )
    assert [site_estimate(sites, "net", FAM, takes).value for takes in (False, True)] == [
        112,
        113,
    ]


def test_cost_and_gain_come_from_the_trained_model():
    cells = [time_cell({"none": 100, "se": 101, "cbam": 130, "fam": 120}, noise=0)]
    cells += [
        time_cell({"none": 10, "se": 11, "cbam": 13, "fam": 12}, noise=0, kind="time-trained")
    ]
    cells += at_two_budgets("none", dices(0.6), control="prior-input")
    for block, params, dice in (
        ("none", 0, 0.6),
        ("se", 32, 0.62),
        ("cbam", 131, 0.615),
        ("fam", 132, 0.7),
    ):
        cells += [
            count_cell(block, 1000 + params, 10 * params),
            *at_two_budgets(block, dices(dice)),
        ]
        cells.append(count_cell(block, 100 + params // 8, 1000 + params, kind="count-trained"))
    board = leaderboard(findings := Findings(run_of(cells)))
    summary = [
        (
            e.block,
            e.trained.added_params,
            e.trained.added_ms,
            e.added_params,
            e.added_ms,
            e.block in board.front,
        )
        for e in board.entries
    ]
    assert summary == [
        (FAM, 16, 5, 132, 23, True),
        (SE, 4, 1, 32, 1, True),
        (CBAM, 16, 3, 131, 30, False),
    ]
    assert (
        "adds 4 parameters (4.0%), 3.2% more MACs and 1.00 ms an image (10%)"
        in said(findings)["se"]
    )
    assert pareto_front({"none": (0, 0), "a": (1, -1), "b": (-1, 0)}) == {"b"}


@pytest.mark.parametrize(("noise", "added_ms"), [(0, 2), (0.3, 1.5)])
def test_the_leaderboard_prefers_the_estimate_to_a_difference_lost_in_noise(noise, added_ms):
    workload, timings = Workload(shape=SHAPE), Timings(device="cpu", wall_ms={"se": [1.5] * 6})
    groups = [TimingGroup(workload=workload, variants=[SE], timings=timings)]
    sites = SiteTimings(site_shapes={"unet": [SHAPE]}, groups=groups, prior_ms=3)
    cells = [
        time_cell({"none": 100, "se": 102}, noise),
        cell("time-sites", sites, workload=workload),
    ]
    board = leaderboard(Findings(run_of(cells)))
    assert (board.entries[0].added_ms, board.time_is_estimate) == (added_ms, bool(noise))


def test_an_estimate_is_labelled_with_its_own_mode():
    workload, timings = Workload(shape=SHAPE), Timings(device="cpu", wall_ms={"se": [1.5] * 6})
    groups = [TimingGroup(workload=workload, variants=[SE], timings=timings)]
    sites = SiteTimings(site_shapes={"unet": [SHAPE]}, groups=groups, prior_ms=3)
    whole = time_cell({"none": 100, "se": 102}, 0.3, mode="forward+backward")
    run = run_of([whole, cell("time-sites", sites, workload=workload)])
    (row,) = leaderboard_rows(Findings(run))
    assert (row["added_ms"], row["time_mode"]) == (1.5, "inference")
    report = report_files(run, lambda _: None)["report.md"].decode()
    assert "Estimates: inference" in report
    assert "Whole networks: forward+backward" in report


def test_every_machine_is_named_and_seconds_are_not_compared_across_them():
    other = MACHINE.model_copy(update={"processor": "Other"})
    cells = [time_cell({"none": 1}), time_cell({"none": 1}, network="fcn", environment=other)]
    cells += [*train_cells("none", dices(0.6)), *train_cells("fam", dices(0.7), environment=other)]
    findings = Findings(run_of(cells))
    assert findings.timing_hardware == "Other, 2 threads and Test, 2 threads"
    row = table3_row(findings, "unet", FAM)
    assert (row["time_hardware"], row["train_hardware"]) == ("Test, 2 threads", "Other, 2 threads")
    assert (row["steps_to_target"], row["seconds_to_target"]) == (30, None)


def six_networks(fam_dice, environment=GPU, width=1.0, batch=1, **data):
    recipe = Recipe(recipe="paper", width=width, steps=8000, batch=batch, learning_rate=0.001)
    cells = []
    for network in paper.SITE_LAYOUTS:
        for block, dice in (("none", 0.6), ("fam", fam_dice(network))):
            cells += train_cells(
                block, dices(dice), network, recipe=recipe, environment=environment
            )
        cells.append(
            time_cell({"none": 50, "cbam": 90, "fam": 86}, network=network, environment=environment)
        )
    found = claims(Findings(run_of(cells, **data)))
    return found[0], found[4]


def test_claims_get_a_verdict_at_the_papers_scale():
    assert [claim.verdict for claim in six_networks(lambda _: 0.65)] == ["supported"] * 2
    assert six_networks(lambda network: 0.55 if network == "fcn" else 0.65)[0].verdict == "mixed"
    assert six_networks(lambda _: 0.55)[0].verdict == "contradicted"
    assert (
        six_networks(lambda network: 0.6 if network == "fcn" else 0.65)[0].verdict == "unresolved"
    )


@pytest.mark.parametrize(
    ("smaller", "named"),
    [
        ({"environment": MACHINE}, "a CPU"),
        ({"width": 0.5}, "narrowed"),
        ({"width": 2}, "widened"),
        ({"batch": 8}, "another recipe"),
        ({"synthetic": True}, "synthetic"),
        ({"size": (64, 64)}, "64x64"),
    ],
)
def test_a_smaller_run_neither_confirms_nor_refutes(smaller, named):
    accuracy, speed = six_networks(lambda _: 0.65, **smaller)
    assert (accuracy.verdict, named in accuracy.scale) == ("unresolved", True)
    assert "6 significantly for" in accuracy.evidence
    assert speed.verdict == ("unresolved" if named == "a CPU" else "supported")


def test_printed_parameter_cells_that_cannot_all_be_right():
    def flagged(network):
        return [
            block
            for block, notes in contradictions(network, {}).items()
            if any("params" in n for n in notes)
        ]

    assert [flagged(network) for network in paper.SITE_LAYOUTS] == [["fam"]] * 3 + [
        ["se", "cbam", "fam"]
    ] * 3


def test_a_starved_timing_is_unresolved_on_the_page_as_in_the_csv():
    timed = time_cell({"none": 100, "se": 150})
    group = timed.outcome.result
    starved = group.model_copy(
        update={"timings": group.timings.model_copy(update={"waited_share": 2})}
    )
    files = report_files(
        run_of([cell("time-network", starved, network="unet", workload=group.workload)]),
        lambda _: None,
    )
    for name in ("report.md", "timings.csv"):
        assert b"unresolved" in files[name] and b"slower" not in files[name]
