"""The paper's printed counts, rebuilt from ours and checked against each other."""

from dataclasses import dataclass
from itertools import product

from fambench.analysis.paper import printed as paper
from fambench.records.counts import PAPER_CATEGORIES, Counted, OpCounts
from fambench.records.results import Results
from fambench.records.suite import PAPER_BLOCK_SHAPE, PAPER_IMAGE_SHAPE

RELEASED_SHAPE = (1, 16, *PAPER_IMAGE_SHAPE[2:])
AUDITED = list(product(paper.TABLE2, (PAPER_BLOCK_SHAPE, RELEASED_SHAPE)))
# A printed cell is known to half of its last digit, so a difference to one whole digit.
PARAMS_ROUNDING, MACS_ROUNDING = 10, 10**7


@dataclass(frozen=True)
class Step:
    label: str
    flops: dict[str, int]

    @property
    def total(self) -> int:
        return sum(self.flops.values())


def audited_counts(results: Results) -> dict[tuple[str | None, object], OpCounts]:
    cells = ((cell, cell.result(Counted)) for cell in results.of_kind("audit"))
    return {(cell.block, cell.shape): counted.counts for cell, counted in cells if counted}


def table2_steps(results: Results) -> dict[str, list[Step]]:
    """For each block, the row that its three causes give, then that row with each one undone."""
    counts = audited_counts(results)
    return {
        block: _steps(block, counts[block, PAPER_BLOCK_SHAPE], counts[block, RELEASED_SHAPE])
        for block in paper.TABLE2
        if {(block, PAPER_BLOCK_SHAPE), (block, RELEASED_SHAPE)} <= counts.keys()
    }


def _steps(block: str, stated: OpCounts, released: OpCounts) -> list[Step]:
    correct, larger = (
        {category: getattr(counts, f"{category}_flops") for category in PAPER_CATEGORIES}
        for counts in (stated, released)
    )
    if block == "se":
        return [Step("By Eq. 13-17; nothing to correct", correct)]
    mixed_sizes = larger | {"pooling": correct["pooling"]}
    _, channels, height, width = RELEASED_SHAPE
    whole_map = mixed_sizes | {"sigmoid": larger["sigmoid"] + 4 * channels * (height * width - 1)}
    printed = whole_map | {"conv": larger["conv"] + larger["linear"], "linear": 0}
    return [
        Step("Rebuilt with all three causes", printed),
        Step("Move the MLP from Conv to Linear", whole_map),
        Step("Charge the channel sigmoid for C values, not C x H x W", mixed_sizes),
        Step("Count everything at 652x752, not partly at 672x752: correct", correct),
    ]


def contradictions(network: str, counts: dict[str, OpCounts]) -> dict[str, list[str]]:
    """Gaps between printed cells that the authors' own blocks cannot give, by the later block.

    CBAM adds 99 parameters a site to SE, and FAM 1 more. Those hold in any network; the gaps in
    FLOPs rest on our site layout too.
    """
    printed = {block: paper.TABLE3[network, block] for block in paper.BLOCKS}
    found: dict[str, list[str]] = {block: [] for block in paper.BLOCKS}

    def params_gap(block: str, before: str) -> int:
        return round(1000 * (printed[block].params_k - printed[before].params_k))

    if (gap := params_gap("se", "none")) and _off_multiple(gap, 512) > PARAMS_ROUNDING:
        found["se"].append(f"params: {gap:,} over none is no multiple of 512")
    if _off_multiple(gap := params_gap("cbam", "se"), 99) >= PARAMS_ROUNDING:
        found["cbam"].append(f"params: {gap:,} over SE is no multiple of 99")
    sites = params_gap("cbam", "se") / 99
    if abs((gap := params_gap("fam", "cbam")) - sites) > PARAMS_ROUNDING:
        found["fam"].append(f"params: {gap:,} over CBAM, where 1 a site is due")
    if printed["fam"].gmacs < printed["cbam"].gmacs:
        found["fam"].append("FLOPs: below CBAM's, which the column's own rule cannot give")
    for before, block in (("none", "se"), ("se", "cbam")):
        if {before, block} <= counts.keys():
            ours = counts[block].paper_rule_macs - counts[before].paper_rule_macs
            theirs = 1e9 * (printed[block].gmacs - printed[before].gmacs)
            if abs(theirs - ours) > MACS_ROUNDING:
                found[block].append(
                    f"FLOPs: {theirs / 1e9:.2f} G over {before}, where the sites add "
                    f"{ours / 1e9:.2f} G"
                )
    return found


def _off_multiple(value: int, unit: int) -> int:
    return min(value % unit, -value % unit)
