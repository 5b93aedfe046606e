"""How evidence becomes a verdict on a claim."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from fambench.analysis.findings import Findings
from fambench.analysis.intervals import Estimate
from fambench.analysis.paper import printed as paper
from fambench.records.timing import Interval
from fambench.records.variant import Variant

Ruling = Literal["supported", "contradicted", "mixed", "unresolved"]
PAPER_NETWORKS, PAPER_PIXELS = len(paper.SITE_LAYOUTS), 652 * 752
FOR, AGAINST = "significantly for", "significantly against"


class Tested(NamedTuple):
    verdict: Ruling
    evidence: str
    scale: str


NOT_TESTED = Tested(
    "unresolved", "The cells that would test it are absent, or are not ok.", "not tested"
)


def standard(findings: Findings, name: str) -> Variant:
    """A built-in block with its default options, under whatever name it has in this run."""
    found = (variant for variant, each in findings.blocks.items() if each.standard_name == name)
    return next(found, Variant(block=""))


def printed_for(findings: Findings, network: str, block: Variant) -> paper.Printed | None:
    key = findings.networks[network].standard_name, findings.blocks[block].standard_name
    return paper.TABLE3.get((str(key[0]), str(key[1])))


def speaks_to_the_paper(findings: Findings) -> bool:
    """Lung CT or no data, with FAM as it is, in the paper's networks or in none."""
    has_networks = paper_networks(findings) or not findings.networks
    return bool(findings.is_lung_ct and standard(findings, "fam").block and has_networks)


def paper_networks(findings: Findings) -> list[str]:
    return [name for name, network in findings.networks.items() if network.standard_name]


def all_above_zero(
    intervals: Iterable[Estimate | Interval | None], expected: int
) -> tuple[Ruling, str]:
    """A claim about every network stands only with all. If they disagree, it is mixed."""
    tally = Counter(map(_side, intervals))
    words = ", ".join(f"{count} {side}" for side, count in tally.items())
    if tally[AGAINST]:
        return "mixed" if tally[FOR] else "contradicted", words
    return "supported" if tally[FOR] == expected else "unresolved", words


def _side(interval: Estimate | Interval | None) -> str:
    if interval is None:
        return "without an interval"
    return FOR if interval.low > 0 else AGAINST if interval.high < 0 else "within noise"


def at_scale(verdict: Ruling, evidence: str, shortfalls: dict[str, bool], full: str) -> Tested:
    """A smaller experiment says what it found, but neither confirms nor refutes the paper."""
    if smaller := ", ".join(text for text, applies in shortfalls.items() if applies):
        return Tested(
            "unresolved", f"At this run's scale only. {evidence}", f"not the paper's: {smaller}"
        )
    return Tested(verdict, evidence, full)
