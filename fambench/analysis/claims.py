"""The paper's claims, each held against this run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from fambench.analysis import paper
from fambench.analysis.accuracy import mean_of
from fambench.analysis.audit import audited_counts
from fambench.analysis.convergence import final_loss, mean_loss
from fambench.analysis.differences import (
    PatientScore,
    paired_difference,
    patient_dsc,
    patient_errors,
)
from fambench.analysis.findings import Findings
from fambench.analysis.intervals import Estimate, over_runs
from fambench.records.base import shape_text
from fambench.records.results import BASELINE
from fambench.records.suite import PAPER_BLOCK_SHAPE
from fambench.records.timing import Interval, Workload
from fambench.records.training import Trained

Verdict = Literal["supported", "contradicted", "unresolved"]
PAPER_NETWORKS = len(paper.SITE_LAYOUTS)
PAPER_PIXELS, PAPER_EPOCHS = 652 * 752, 100
ALMOST_NOTHING = 0.02


@dataclass(frozen=True)
class Claim:
    text: str
    printed: str
    verdict: Verdict
    evidence: str
    scale: str


Tested = tuple[Verdict, str, str]
NOT_TESTED: Tested = ("unresolved", "This run lacks the cells that test it.", "not tested")


def claims(findings: Findings) -> list[Claim]:
    tests = _Tests(findings)
    return [
        Claim(text, printed, *tested)
        for text, printed, tested in [
            (
                "FAM raises DSC in all six networks",
                "+0.53 to +2.00 points, from one run each",
                tests.accuracy([BASELINE], patient_dsc, "DSC points", 100),
            ),
            (
                "FAM lowers FN + FP",
                "by up to 17.6%",
                tests.accuracy([BASELINE], patient_errors, "fewer wrong pixels a slice", 1),
            ),
            (
                "FAM beats SE and CBAM on DSC",
                "in all six networks",
                tests.accuracy(["se", "cbam"], patient_dsc, "DSC points", 100),
            ),
            ("FAM needs about 15 M fewer FLOPs than CBAM", "Table 2", tests.fewer_flops()),
            ("FAM is about 4 ms faster than CBAM", f"2 to 8 ms on an {paper.GPU}", tests.faster()),
            ("FAM adds almost no parameters or FLOPs", "Table 3", tests.adds_little()),
            ("FAM converges sooner, to a lower loss", "Fig. 12", tests.converges()),
            ("FAM's spatial map falls on the lesion; CBAM's does not", "Fig. 10", tests.maps()),
        ]
    ]


def _all_above_zero(
    estimates: list[Estimate | Interval | None], expected: int
) -> tuple[Verdict, str]:
    """A claim about every network falls with one, and stands only with all."""
    tally = Counter(
        "without an interval"
        if e is None
        else "significantly for"
        if e.low > 0
        else "significantly against"
        if e.high < 0
        else "either way"
        for e in estimates
    )
    verdict: Verdict = (
        "contradicted"
        if tally["significantly against"]
        else "supported"
        if tally["significantly for"] == expected
        else "unresolved"
    )
    return verdict, ", ".join(f"{count} {side}" for side, count in tally.items())


class _Tests:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.fam = findings.standard("fam") or ""
        self.networks = [name for name, n in findings.networks.items() if n.standard_name]

    def _pairs(self, rival: str) -> list[tuple]:
        name = self.findings.standard(rival) or ""
        return self.findings.pairs(self.fam, name, self.networks) if self.networks else []

    def _trained(self, verdict: Verdict, evidence: str) -> Tested:
        findings = self.findings
        assert findings.data
        recipes = [row.recipe for row in findings.trained.values()]
        slices = (
            findings.results.splits[0].train_positive + findings.results.splits[0].train_negative
        )
        height, width = findings.data.size
        shortfalls = {
            "synthetic data": findings.data.synthetic,
            "narrowed networks": any(recipe.width < 1 for recipe in recipes),
            f"{height}x{width} images": height * width < PAPER_PIXELS,
            "short training": any(r.steps * r.batch < PAPER_EPOCHS * slices for r in recipes),
            "a CPU": findings.training_environment.device == "cpu",
        }
        return _at_scale(verdict, evidence, shortfalls, f"the paper's, on {findings.data_label}")

    def accuracy(self, rivals: list[str], score: PatientScore, unit: str, factor: int) -> Tested:
        pairs = [pair for rival in rivals for pair in self._pairs(rival)]
        if not (pairs and self.findings.data):
            return NOT_TESTED
        comparisons = max(len(pairs), self.findings.comparisons)
        found = [
            paired_difference([pair], self.findings.data, comparisons, score) for pair in pairs
        ]
        values = [factor * each.value for each in found if each.value is not None]
        if not values:
            return self._trained("unresolved", "No pair of cells is trained past the whole lung.")
        verdict, tally = _all_above_zero(
            [each.estimate for each in found], PAPER_NETWORKS * len(rivals)
        )
        spread = (
            f"{fmean(values):+.2f} {unit} on average ({min(values):+.2f} to {max(values):+.2f})"
        )
        return self._trained(verdict, f"{spread}. Comparisons: {tally}.")

    def _by_run(
        self, rival: str, measures: list[Callable[[Trained, Trained], float | None]]
    ) -> tuple[Verdict, str, list[float | None]] | None:
        pairs = [p for p in self._pairs(rival) if all(row.status == "ok" for row in p)]
        if not pairs:
            return None
        estimates: list[Estimate | Interval | None] = []
        means = []
        for measure in measures:
            tables = [[measure(a.runs[key], b.runs[key]) for key in a.runs] for a, b in pairs]
            means.append(mean_of(value for table in tables for value in table))
            for table in tables:
                known = [value for value in table if value is not None]
                count = len(pairs) * len(measures)
                estimates.append(over_runs(known, count) if len(known) > 1 else None)
        return *_all_above_zero(estimates, PAPER_NETWORKS * len(measures)), means

    def converges(self) -> Tested:
        found = self._by_run(
            BASELINE,
            [
                lambda a, b: 1 - mean_loss(a) / mean_loss(b),
                lambda a, b: 1 - final_loss(a) / final_loss(b),
            ],
        )
        if not found:
            return NOT_TESTED
        verdict, tally, (area, final) = found
        return self._trained(
            verdict,
            f"Against no attention, the area under the loss curve changes by {-(area or 0):+.1%} "
            f"and the final loss by {-(final or 0):+.1%}. Comparisons: {tally}.",
        )

    def maps(self) -> Tested:
        def correlation(run: Trained) -> float | None:
            return mean_of(site.map_correlation for site in run.sites.values())

        def lead(fam: Trained, cbam: Trained) -> float | None:
            ours, theirs = correlation(fam), correlation(cbam)
            return None if ours is None or theirs is None else ours - theirs

        found = self._by_run("cbam", [lambda fam, _: correlation(fam), lead])
        if not found or None in found[2]:
            return NOT_TESTED
        verdict, tally, (own, ahead) = found
        assert own is not None
        assert ahead is not None
        return self._trained(
            verdict,
            f"Over all sites, the map's correlation with the lesion is {own:+.2f} for FAM and "
            f"{own - ahead:+.2f} for CBAM. Comparisons: {tally}.",
        )

    def fewer_flops(self) -> Tested:
        counts = audited_counts(self.findings.results)
        cbam, fam = (counts.get((block, PAPER_BLOCK_SHAPE)) for block in ("cbam", "fam"))
        if not (cbam and fam):
            return NOT_TESTED
        saved = (cbam.paper_flops - fam.paper_flops) / 1e6
        return (
            "supported" if abs(saved - 15) <= 1 else "contradicted",
            f"{saved:.1f} M fewer by Eq. 13-17, and "
            f"{(cbam.operations - fam.operations) / 1e6:.1f} M "
            "fewer with every operator counted. The shape prior is in neither figure.",
            f"the paper's: {shape_text(PAPER_BLOCK_SHAPE)}",
        )

    def adds_little(self) -> Tested:
        findings, shares = self.findings, []
        for network in self.networks:
            ours, bare = findings.counted(network, self.fam), findings.counted(network, BASELINE)
            if ours and bare:
                a, b = ours.counts, bare.counts
                shares.append((a.params / b.params - 1, a.operations / b.operations - 1))
        if not shares:
            return NOT_TESTED
        params, operations = map(max, zip(*shares, strict=True))
        settings, is_little = findings.suite.count, max(params, operations) < ALMOST_NOTHING
        shortfalls = {
            "narrowed networks": settings.network_width != 1,
            f"{len(shares)} of the six networks": len(shares) < PAPER_NETWORKS,
        }
        return _at_scale(
            "supported" if is_little else "contradicted",
            f"At most {params:.2%} more parameters and {operations:.2%} more operations; we "
            f"take under {ALMOST_NOTHING:.0%} as almost none.",
            shortfalls,
            f"the paper's: full width at {shape_text(settings.network_shape)}",
        )

    def faster(self) -> Tested:
        findings, cbam = self.findings, self.findings.standard("cbam") or ""
        groups = [
            g for g in map(findings.network_group, self.networks) if g and g.has(self.fam, cbam)
        ]
        if not groups:
            return NOT_TESTED
        saved = [group.timings.added_ms(cbam, self.fam) for group in groups if group.timings]
        verdict, tally = _all_above_zero(list(saved), PAPER_NETWORKS)
        work, environment = groups[0].workload, findings.timing_environment
        shape = work.shape
        shortfalls = {
            "narrowed networks": any(group.width != 1 for group in groups),
            f"{shape[2]}x{shape[3]} images": shape[2] * shape[3] < PAPER_PIXELS,
            "a CPU": environment.device == "cpu",
            f"{work.precision} {work.backend} {work.mode}": work != Workload(shape=shape),
            "CUDA graphs": findings.suite.time.cuda_graph,
        }
        evidence = (
            f"CBAM less FAM is {fmean(each.value for each in saved):+.2f} ms on average, without "
            f"FAM's prior ({groups[0].prior_ms:.2f} ms). Networks: {tally}."
        )
        scale = f"full size on {environment.hardware}; the direction is tested, not the 4 ms"
        return _at_scale(verdict, evidence, shortfalls, scale)


def _at_scale(verdict: Verdict, evidence: str, shortfalls: dict[str, bool], full: str) -> Tested:
    """A smaller experiment says what it found, but neither confirms nor refutes the paper."""
    if smaller := ", ".join(text for text, applies in shortfalls.items() if applies):
        return "unresolved", f"At this run's scale: {evidence}", f"not the paper's: {smaller}"
    return verdict, evidence, full
