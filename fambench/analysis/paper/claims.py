"""The paper's claims, each held against this run."""

from typing import NamedTuple

from fambench.analysis.findings import Findings
from fambench.analysis.paper import cost_claims as cost
from fambench.analysis.paper import printed as paper
from fambench.analysis.paper import training_claims as training
from fambench.analysis.paper.judging import Ruling

# Each claim, the paper's evidence for it, and our test.
CLAIMS = [
    (
        "FAM raises DSC in all six networks",
        "+0.53 to +2.00 points, from one run each",
        training.raises_dsc,
    ),
    ("FAM lowers FN + FP", "by up to 17.6%", training.lowers_errors),
    ("FAM beats SE and CBAM on DSC", "in all six networks", training.beats_rivals),
    ("FAM needs about 15 M fewer FLOPs than CBAM", "Table 2", cost.needs_fewer_flops),
    ("FAM is about 4 ms faster than CBAM", f"2 to 8 ms on an {paper.GPU}", cost.is_faster),
    ("FAM adds almost no parameters or FLOPs", "Table 3", cost.adds_little),
    ("FAM converges sooner, to a lower loss", "Fig. 12", training.converges_sooner),
    ("FAM's spatial map follows the lesion, more than CBAM's", "Fig. 10", training.maps_the_lesion),
]


class Claim(NamedTuple):
    text: str
    printed: str
    verdict: Ruling
    evidence: str
    scale: str


def claims(findings: Findings) -> list[Claim]:
    return [Claim(text, printed, *test(findings)) for text, printed, test in CLAIMS]
