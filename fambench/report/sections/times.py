"""Time and memory: blocks alone, inside networks, and against the machine's ceilings."""

from fambench.analysis.findings import Findings
from fambench.analysis.latency import Latency
from fambench.records.base import shape_text
from fambench.records.counts import Counted
from fambench.records.timing import MINIMAL_PASS, Interval, TimingGroup
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import BLOCK, NETWORK, Column, Table, Value


def block_time_table(findings: Findings) -> Table:
    def over_minimal(latency: Latency) -> Value:
        ratio = latency.ratio(MINIMAL_PASS)
        return v.number(ratio and ratio.value, 2, unit="x")

    cell = findings.block_timing
    group = cell.result(TimingGroup) if cell else None
    timings = group.timings if group else None
    latencies = [findings.latency(block, cell) for block in findings.attention if cell]
    body = [
        [
            v.block(each.variant),
            *map(v.measured, (each.median_ms, each.spread_ms, each.event_ms)),
            v.ratio(each.ratio()),
            over_minimal(each),
            v.measured(each.tuned.median_ms),
            over_minimal(each.tuned),
            v.measured(each.prior_ms and each.with_prior_ms),
            v.measured(each.peak_bytes, 1e-6),
            v.unless_ok(findings.standing(None, each.variant)),
        ]
        for each in latencies
    ]
    columns = [
        BLOCK,
        Column("Time (ms)", f"median, {findings.suite.backend}"),
        Column("Spread (ms)", "interquartile"),
        Column("Event time (ms)"),
        Column("Ratio", f"to {latencies[0].baseline if latencies else ''}, 95% interval"),
        Column("Over the minimal pass"),
        Column("Tuned (ms)"),
        Column("Tuned over the minimal pass"),
        Column("With the prior (ms)"),
        Column("Peak memory (MB)"),
        Column("Status", is_text=True),
    ]
    notes = [f"Setup: {labels.timing_setup(findings, cell)}."]
    if group and timings and group.has(MINIMAL_PASS):
        work = "reads the features twice and writes them once"
        if group.workload.mode != "inference":
            work += ", then reads them once and their gradient twice, and writes one gradient"
        notes.append(
            f"The minimal pass, {v.significant(timings.median_ms(MINIMAL_PASS))} ms, {work}."
        )
    if group and group.prior_ms and any(each.prior_ms for each in latencies):
        notes.append(
            f"The shape prior takes {v.significant(group.prior_ms)} ms on the CPU, given a "
            "lung mask."
        )
    if timings and timings.drifted:
        notes.append(
            f"The machine's speed drifted by {timings.drift:+.0%}. Ratios are paired, and "
            "hold; times less so."
        )
    return Table(
        "block-times",
        f"Blocks alone at {shape_text(findings.suite.block_shape)}",
        columns,
        body,
        notes,
    )


def ceilings_table(findings: Findings) -> Table:
    ceilings, body = findings.ceilings, []
    for block, cell in findings.block_counts.items():
        assert block
        counted, latency = cell.result(Counted), findings.latency(block, findings.block_timing)
        work = latency.group and latency.group.workload
        if (
            ceilings
            and counted
            and work
            and (work.precision, work.mode) == ("float32", "inference")
        ):
            body.append(
                [
                    v.block(block),
                    v.measured(counted.counts.operations / ceilings.flops_per_second, 1e3),
                    v.measured(counted.counts.bytes_moved / ceilings.bytes_per_second, 1e3),
                    v.measured(latency.minimal_pass_ms),
                    v.measured(latency.median_ms),
                ]
            )
    columns = [
        BLOCK,
        Column("Its arithmetic (ms)", "derived, at the ceiling"),
        Column("Its memory traffic (ms)", "derived, at the ceiling"),
        Column("Minimal pass (ms)", "measured"),
        Column("Time (ms)", "measured"),
    ]
    notes = ceilings and [
        f"This machine reached {ceilings.flops_per_second / 1e9:,.0f} GFLOP/s and "
        f"{ceilings.bytes_per_second / 1e9:,.0f} GB/s. A gated block does a few operations "
        "for each "
        "value that it moves, where a network's convolutions do hundreds, so its time follows its "
        "bytes and not its FLOPs. Maps that fit in a cache can beat the traffic figure."
    ]
    return Table("ceilings", "Why few FLOPs can cost much time", columns, body, notes or [])


def added_time_table(findings: Findings) -> Table:
    timed = next(filter(None, map(findings.network_group, findings.networks)), None)
    is_checked = bool(timed and timed.width == 1 and timed.workload.mode == "inference")
    image = timed.workload.shape if timed else None
    site_cell = findings.site_cell()
    site_image = site_cell.workload.shape if site_cell and site_cell.workload else None
    body = []
    for network in findings.networks:
        for block in findings.attention:
            latency = findings.latency_in(network, block)
            like = findings.estimated_ms(network, block, image) if is_checked else None
            tuned, timings = findings.estimated_ms(network, block, tuned=True), latency.timings
            is_like_shown = isinstance(like, Interval) and image != site_image
            body.append(
                [
                    Value(network),
                    v.block(block),
                    v.interval(findings.estimated_ms(network, block)),
                    v.measured(tuned.value if isinstance(tuned, Interval) else None, sign="+"),
                    v.interval(latency.added_ms or latency.absence),
                    v.measured(getattr(like, "value", None) if is_like_shown else None, sign="+"),
                    v.ratio(latency.ratio()),
                    v.measured(latency.prior_ms and latency.with_prior_ms),
                    v.measured(latency.peak_bytes, 1e-6),
                    v.text(f"{timings.drift:+.0%}" if timings and timings.drifted else None),
                ]
            )
    whole = labels.network_time_scale(findings)
    columns = [
        NETWORK,
        BLOCK,
        Column("Estimated added (ms)", f"full width, {shape_text(site_image or ())}"),
        Column("The same, tuned (ms)"),
        Column("Measured added (ms)", whole),
        Column("Estimated added (ms)", "at the measured size"),
        Column("Ratio to none", "measured, 95% interval"),
        Column("With the prior (ms)", "whole network"),
        Column("Peak memory (MB)", "whole network"),
        Column("Drift"),
    ]
    notes = [
        "A measured difference and a ratio are each a median over paired rounds, so within their "
        "brackets they can disagree."
    ]
    if site_cell:
        notes.append(
            "An estimate is the sum of the block's times at the network's real site shapes, with "
            "the prior's resizing but not its making. Its brackets cover sampling noise only."
        )
    sources = {"Estimates": [site_cell], "Whole networks": findings.network_timings.values()}
    setups = [
        f"{what}: {setup}."
        for what, cells in sources.items()
        if (setup := labels.timing_setup(findings, *cells))
    ]
    title = "Time added to each network"
    return Table("added-times", title, columns, body if setups else [], [*notes, *setups])


def all_timings_table(findings: Findings) -> Table:
    words = ("shape", "precision", "mode", "backend")
    # A network that is timed as it is trained is one measurement under two kinds of cell.
    distinct = {
        (each.cell and each.cell.key, each.variant): each for each in findings.all_latencies
    }
    body = [
        [
            v.text(each.cell.network),
            v.block(
                "minimal pass" if each.variant == MINIMAL_PASS else each.variant.but(backend=None)
            ),
            *map(
                Value,
                (shape_text(each.shape or ()), labels.workload_text(findings, work), work.mode),
            ),
            v.text(findings.backend_of(each.variant, work.backend)),
            v.text(each.group and each.group.width),
            *map(v.measured, (each.median_ms, each.spread_ms, each.event_ms)),
            v.measured(each.images_per_second if each.cell.network else None),
            v.ratio(each.ratio()),
            v.measured(each.peak_bytes, 1e-6),
            v.number(each.timings and len(each.timings.samples(each.variant))),
            v.status(each.absence and each.absence.status),
        ]
        for each in distinct.values()
        if each.cell and (work := each.cell.workload)
    ]
    columns = [
        NETWORK,
        BLOCK,
        *(Column(key.capitalize(), is_text=True, is_condition=True) for key in words),
        *map(Column, ("Width", "Time (ms)", "Spread (ms)", "Event time (ms)", "Inputs/s")),
        Column("Ratio", "to the group's first; tuned to its other form"),
        Column("Peak memory (MB)"),
        Column("Rounds"),
        Column("Status", is_text=True),
    ]
    return Table("all-times", "Every timing", columns, body, is_folded=True)
