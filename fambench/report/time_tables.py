"""Time and memory: blocks alone, inside networks, and against the machine's ceilings."""

from fambench.analysis.findings import Findings
from fambench.analysis.rows.fields import Row
from fambench.records.base import Absence, shape_text
from fambench.records.counts import Counted
from fambench.records.results import BASELINE
from fambench.records.timing import FLOOR, Interval, TimingGroup, tuned_variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import Column, Table, Value
from fambench.report.summary_tables import BLOCK, NETWORK


def block_time_table(findings: Findings, rows: list[Row]) -> Table:
    cell = findings.block_timing
    group = cell.result(TimingGroup) if cell else None
    timings = group.timings if group else None

    def times(name: str, baseline: str) -> Value:
        is_timed = timings and group and group.has(name, baseline)
        return (
            v.number(timings.ratio(name, baseline).value, 2, unit="x")
            if is_timed and timings
            else v.text(None)
        )

    def event_ms(name: str) -> Value:
        return v.measured(
            timings.median_event_ms(name) if timings and name in timings.wall_ms else None
        )

    body = [
        [
            v.block(name := row["attention"]),
            v.measured(row["latency_ms"]),
            v.measured(timings.spread_ms(name) if timings and row["latency_ms"] else None),
            event_ms(name),
            v.row_ratio(row),
            times(name, FLOOR),
            v.measured(row["tuned_latency_ms"]),
            times(tuned_variant(name), FLOOR),
            v.measured(row["end_to_end_ms"] if row["prior_ms"] else None),
            v.measured(row["peak_bytes"], 1e-6),
            v.status(None if row["status"] == "ok" else row["status"]),
        ]
        for row in rows
        if cell
    ]
    columns = [
        BLOCK,
        Column("Time (ms)", f"median, {findings.suite.backend}"),
        Column("Spread (ms)", "interquartile"),
        Column("Event time (ms)"),
        Column("Ratio", f"to {rows[0]['latency_baseline'] if rows else ''}, 95% interval"),
        Column("Over the floor"),
        Column("Tuned (ms)"),
        Column("Tuned over the floor"),
        Column("With the prior (ms)"),
        Column("Peak memory (MB)"),
        Column("Status", is_text=True),
    ]
    notes = [f"Setup: {labels.timing_setup(findings, cell)}."]
    if group and timings and group.has(FLOOR):
        backward = ", then reads them once and their gradient twice, and writes one gradient"
        notes.append(
            f"The floor, {v.significant(timings.median_ms(FLOOR))} ms, reads the features twice "
            f"and writes them once{backward * (group.workload.mode != 'inference')}."
        )
    if group and group.prior_ms and any(row["prior_ms"] for row in rows):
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


def ceilings_table(findings: Findings, rows: list[Row]) -> Table:
    ceilings, body = findings.ceilings, []
    for row in rows:
        cell = findings.block_counts.get(row["attention"])
        counted = cell.result(Counted) if cell else None
        if ceilings and counted and (row["precision"], row["mode"]) == ("float32", "inference"):
            body.append(
                [
                    v.block(row["attention"]),
                    v.measured(counted.counts.operations / ceilings.flops_per_second, 1e3),
                    v.measured(counted.counts.bytes_moved / ceilings.bytes_per_second, 1e3),
                    v.measured(row["floor_ms"]),
                    v.measured(row["latency_ms"]),
                ]
            )
    columns = [
        BLOCK,
        Column("Its arithmetic (ms)", "derived, at the ceiling"),
        Column("Its memory traffic (ms)", "derived, at the ceiling"),
        Column("Floor (ms)", "measured"),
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
        group = findings.network_group(network)
        for block in findings.attention:
            timings = group.timings if group and group.has(block, BASELINE) else None
            added = timings.added_ms(block, BASELINE) if timings else None
            like = findings.estimated_ms(network, block, image) if is_checked else None
            tuned = findings.estimated_ms(network, block, tuned=True)
            prior_ms = group.prior_ms if group and findings.blocks[block].takes_prior else None
            body.append(
                [
                    Value(network),
                    v.block(block),
                    v.interval(findings.estimated_ms(network, block)),
                    v.measured(tuned.value if isinstance(tuned, Interval) else None, sign="+"),
                    v.interval(added or (group.holes.get(block) if group else None)),
                    v.measured(
                        like.value
                        if like and not isinstance(like, Absence) and image != site_image
                        else None,
                        sign="+",
                    ),
                    v.ratio(timings.ratio(block, BASELINE) if timings else None),
                    v.measured(
                        timings.median_ms(block) + prior_ms if timings and prior_ms else None
                    ),
                    v.measured(group.peak_bytes.get(block) if group else None, 1e-6),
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
        "An estimate is the sum of the block's times at the network's real site shapes, with the "
        "prior's resizing but not its making. Its brackets cover sampling noise only. A "
        "measured difference and a ratio are each a median over paired rounds, so within "
        "their brackets they can disagree."
    ]
    sources = {"Estimates": [site_cell], "Whole networks": findings.network_timings.values()}
    setups = [
        f"{what}: {setup}."
        for what, cells in sources.items()
        if (setup := labels.timing_setup(findings, *cells))
    ]
    title = "Time added to each network"
    return Table("added-times", title, columns, body if setups else [], [*notes, *setups])


def all_timings_table(rows: list[Row]) -> Table:
    words = ("shape", "precision", "mode", "backend")
    body = [
        [
            v.text(row["network"]),
            v.block(row["attention"]),
            *(Value(row[key]) for key in words),
            v.text(row["width"]),
            *(v.measured(row[key]) for key in ("latency_ms", "spread_ms", "event_ms")),
            v.row_ratio(row),
            v.measured(row["peak_bytes"], 1e-6),
            v.number(row["rounds"]),
            v.status(None if row["status"] == "ok" else row["status"]),
        ]
        for row in rows
    ]
    columns = [
        NETWORK,
        BLOCK,
        *(Column(key.capitalize(), is_text=True) for key in words),
        *map(Column, ("Width", "Time (ms)", "Spread (ms)", "Event time (ms)")),
        Column("Ratio", "to the group's first; tuned to its other form"),
        Column("Peak memory (MB)"),
        Column("Rounds"),
        Column("Status", is_text=True),
    ]
    return Table("all-times", "Every timing", columns, body, is_folded=True)
