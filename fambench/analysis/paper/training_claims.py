"""The claims about accuracy, convergence and spatial maps."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from fambench.analysis.accuracy import mean_of
from fambench.analysis.convergence import final_loss, mean_loss
from fambench.analysis.differences import (
    Pair,
    paired_difference,
)
from fambench.analysis.findings import Findings
from fambench.analysis.intervals import Family, over_runs
from fambench.analysis.paper.judging import (
    NOT_TESTED,
    PAPER_NETWORKS,
    PAPER_PIXELS,
    Ruling,
    Tested,
    all_above_zero,
    at_scale,
    paper_networks,
    standard,
)
from fambench.records.overlap import DSC, ERRORS_BY_UNIT
from fambench.records.scores import Metric
from fambench.records.training import Trained

PAPER_EPOCHS = 100
# FAM's run and its rival's, to a figure that is above 0 if the claim holds.
Advantage = Callable[[Trained, Trained], float | None]


def raises_dsc(findings: Findings) -> Tested:
    return _by_patient(findings, ["none"], DSC, "DSC points", 100)


def lowers_errors(findings: Findings) -> Tested:
    unit = f"wrong pixels a slice, {findings.score_kind}"
    return _by_patient(findings, ["none"], ERRORS_BY_UNIT, unit, -1)


def beats_rivals(findings: Findings) -> Tested:
    return _by_patient(findings, ["se", "cbam"], DSC, "DSC points", 100)


def converges_sooner(findings: Findings) -> Tested:
    return _by_run(
        findings,
        "none",
        [
            lambda fam, bare: 1 - mean_loss(fam) / mean_loss(bare),
            lambda fam, bare: 1 - final_loss(fam) / final_loss(bare),
        ],
        lambda area, final: (
            f"Against no attention, the area under the loss curve changes by {-area:+.1%} and "
            f"the final loss by {-final:+.1%}."
        ),
    )


def maps_the_lesion(findings: Findings) -> Tested:
    def correlation(run: Trained) -> float | None:
        return mean_of(site.map_correlation for site in run.sites.values())

    def lead(fam: Trained, cbam: Trained) -> float | None:
        ours, theirs = correlation(fam), correlation(cbam)
        return None if ours is None or theirs is None else ours - theirs

    return _by_run(
        findings,
        "cbam",
        [lambda fam, _: correlation(fam), lead],
        lambda own, ahead: (
            f"Over the sites whose map is not constant, its correlation with the lesion is "
            f"{own:+.2f} for FAM and {own - ahead:+.2f} for CBAM."
        ),
    )


def _pairs(findings: Findings, rival: str) -> list[Pair]:
    names, networks = (
        (standard(findings, "fam"), standard(findings, rival)),
        paper_networks(findings),
    )
    return findings.gains.pairs(*names, networks) if networks else []


def _by_patient(
    findings: Findings, rivals: list[str], score: Metric, unit: str, factor: int
) -> Tested:
    pairs = {rival: _pairs(findings, rival) for rival in rivals}
    if not (any(pairs.values()) and findings.data):
        return NOT_TESTED
    is_in_the_tables = (rivals, score) == (["none"], DSC)
    comparisons = findings.gains.comparisons + (
        0 if is_in_the_tables else sum(map(len, pairs.values()))
    )
    sentences, intervals = [], []
    for rival, own in pairs.items():
        found = [
            paired_difference([pair], _family(findings, pair, comparisons, score), score)
            for pair in own
        ]
        intervals += [each.estimate for each in found if each.value is not None]
        if values := [factor * each.value for each in found if each.value is not None]:
            words = f"Against {rival}: {fmean(values):+.2f} {unit}"
            if len(values) > 1:
                words += (
                    f" (mean of {len(values)} networks, {min(values):+.2f} to {max(values):+.2f})"
                )
            sentences.append(f"{words}.")
    if not sentences:
        return NOT_TESTED
    verdict, tally = all_above_zero(intervals, PAPER_NETWORKS * len(rivals))
    return _at_training_scale(findings, verdict, f"{' '.join(sentences)} Comparisons: {tally}.")


def _family(findings: Findings, pair: Pair, comparisons: int, score: Metric) -> Family:
    """The training set's effect is known only for the headline."""
    own = findings.gains.family(pair[0].cells[0].network) if score == DSC else Family(comparisons)
    return replace(own, comparisons=comparisons)


def _by_run(
    findings: Findings, rival: str, advantages: list[Advantage], words: Callable[..., str]
) -> Tested:
    """`words` is given the mean of each advantage."""
    pairs = [pair for pair in _pairs(findings, rival) if all(row.status == "ok" for row in pair)]
    means, samples = [], []
    for advantage in advantages:
        by_pair = [
            [advantage(fam.runs[key], other.runs[key]) for key in fam.runs] for fam, other in pairs
        ]
        means.append(mean_of(value for values in by_pair for value in values))
        samples += [[value for value in values if value is not None] for values in by_pair]
    if None in means:
        return NOT_TESTED
    comparisons = findings.gains.comparisons + len(samples)
    intervals = (over_runs(values, comparisons) if values[1:] else None for values in samples)
    verdict, tally = all_above_zero(intervals, PAPER_NETWORKS * len(advantages))
    return _at_training_scale(findings, verdict, f"{words(*means)} Comparisons: {tally}.")


def _at_training_scale(findings: Findings, verdict: Ruling, evidence: str) -> Tested:
    assert findings.data
    recipes, split = [row.recipe for row in findings.trained.values()], findings.results.splits[0]
    full_length = PAPER_EPOCHS * (split.train_positive + split.train_negative)
    height, width = findings.data.size
    shortfalls = {
        "synthetic data": findings.data.synthetic,
        "narrowed networks": any(recipe.width < 1 for recipe in recipes),
        "widened networks": any(recipe.width > 1 for recipe in recipes),
        "another recipe": not all(recipe.is_the_papers for recipe in recipes),
        f"{height}x{width} images": height * width < PAPER_PIXELS,
        "short training": any(recipe.steps * recipe.batch < full_length for recipe in recipes),
        "a CPU": findings.training_environment.device == "cpu",
    }
    return at_scale(
        verdict, evidence, shortfalls, f"the paper's, on {findings.data_label}, split by {split.by}"
    )
