"""The claims about operations, parameters and time."""

from statistics import fmean

from fambench.analysis.findings import Findings
from fambench.analysis.paper.audit import audited_counts
from fambench.analysis.paper.judging import (
    NOT_TESTED,
    PAPER_NETWORKS,
    PAPER_PIXELS,
    Tested,
    all_above_zero,
    at_scale,
    paper_networks,
    standard,
)
from fambench.records.base import shape_text
from fambench.records.suite import PAPER_BLOCK_SHAPE
from fambench.records.timing import Workload
from fambench.records.variant import BASELINE

ALMOST_NOTHING = 0.02


def needs_fewer_flops(findings: Findings) -> Tested:
    counts = audited_counts(findings.results)
    cbam, fam = (counts.get((block, PAPER_BLOCK_SHAPE)) for block in ("cbam", "fam"))
    if not (cbam and fam):
        return NOT_TESTED
    saved, in_all = (
        (cbam.paper_flops - fam.paper_flops) / 1e6,
        (cbam.operations - fam.operations) / 1e6,
    )
    return Tested(
        "supported" if abs(saved - 15) <= 1 else "contradicted",
        f"{saved:.1f} M fewer by Eq. 13-17, and {in_all:.1f} M fewer with every operator counted. "
        "The shape prior is in neither figure.",
        f"the paper's: {shape_text(PAPER_BLOCK_SHAPE)}",
    )


def adds_little(findings: Findings) -> Tested:
    shares, fam = [], standard(findings, "fam")
    for network in paper_networks(findings):
        ours, bare = findings.counted(network, fam), findings.counted(network, BASELINE)
        if ours and bare:
            a, b = ours.counts, bare.counts
            shares.append((a.params / b.params - 1, a.operations / b.operations - 1))
    if not shares:
        return NOT_TESTED
    params, operations = map(max, zip(*shares, strict=True))
    settings = findings.suite.count
    shortfalls = {
        f"width {settings.network_width:g}": settings.network_width != 1,
        f"{len(shares)} of the six networks": len(shares) < PAPER_NETWORKS,
    }
    return at_scale(
        "supported" if max(params, operations) < ALMOST_NOTHING else "contradicted",
        f"At most {params:.2%} more parameters and {operations:.2%} more operations; we take "
        f"under {ALMOST_NOTHING:.0%} as almost none.",
        shortfalls,
        f"full width at {shape_text(settings.network_shape)}",
    )


def is_faster(findings: Findings) -> Tested:
    fam, cbam = standard(findings, "fam"), standard(findings, "cbam")
    timed = filter(None, map(findings.network_group, paper_networks(findings)))
    groups = [group for group in timed if group.has(fam, cbam)]
    if not groups:
        return NOT_TESTED
    saved = [group.timings.added_ms(cbam, fam) for group in groups if group.timings]
    verdict, tally = all_above_zero(saved, PAPER_NETWORKS)
    work, environment = groups[0].workload, findings.timing_environment
    shortfalls = {
        "narrowed networks": any(group.width != 1 for group in groups),
        f"{shape_text(work.shape[2:])} images": work.shape[2] * work.shape[3] < PAPER_PIXELS,
        "a CPU": environment.device == "cpu",
        f"{work.precision} {work.backend} {work.mode}": work
        != Workload(shape=work.shape, cuda_graph=work.cuda_graph),
        "an overloaded machine": any(
            g.timings and (g.timings.is_starved or g.timings.gpu_was_shared) for g in groups
        ),
        "CUDA graphs": work.cuda_graph,
    }
    mean = fmean(each.value for each in saved)
    evidence = (
        f"FAM is {abs(mean):.2f} ms {'faster' if mean > 0 else 'slower'} on average, without its "
        f"prior ({groups[0].prior_ms or 0:.2f} ms). Networks: {tally}."
    )
    scale = f"full size on {findings.timing_hardware}; the direction is tested, not the 4 ms"
    return at_scale(verdict, evidence, shortfalls, scale)
