"""A row for each single measurement: a timed variant, a count or a training run."""

from collections.abc import Iterator

from fambench.analysis.accuracy import METRICS
from fambench.analysis.findings import Findings
from fambench.analysis.latency import variant_absence
from fambench.analysis.rows.fields import (
    COUNTS,
    Row,
    block_baseline,
    count_fields,
    field_of,
    ratio_fields,
    shape_field,
    status_fields,
)
from fambench.records.base import shape_text
from fambench.records.counts import Counted
from fambench.records.results import BASELINE, Cell
from fambench.records.timing import TimingGroup, tuned_variant
from fambench.records.training import Trained


def timing_rows(findings: Findings) -> Iterator[Row]:
    """Every variant of every group of blocks or whole networks, sweeps included."""
    for cell in [
        *findings.results.of_kind("time-blocks"),
        *findings.results.of_kind("time-network"),
    ]:
        assert cell.workload
        group, environment = cell.result(TimingGroup), findings.environment_of(cell)
        timings = group.timings if group else None
        baseline = BASELINE if cell.network else block_baseline(group)
        planned = list(findings.blocks) if cell.network else findings.attention
        for name in dict.fromkeys([*planned, *(timings.wall_ms if timings else ())]):
            own = timings if group and group.has(name) else None
            is_tuned = name.startswith(tuned_variant(""))
            block = name.removeprefix(tuned_variant(""))
            takes_prior = block in findings.blocks and findings.blocks[block].takes_prior
            yield {
                "network": cell.network,
                "attention": block,
                "shape": shape_text(cell.workload.shape),
                "width": field_of(group, "width"),
                "precision": cell.workload.precision,
                "mode": cell.workload.mode,
                "backend": "tuned"
                if is_tuned
                else findings.backend_of(block, cell.workload.backend),
                "latency_ms": own and own.median_ms(name),
                "spread_ms": own and own.spread_ms(name),
                "event_ms": own and own.median_event_ms(name),
                "latency_baseline": block if is_tuned else baseline,
                **ratio_fields(group, name, block if is_tuned else baseline),
                "prior_ms": field_of(group, "prior_ms") if takes_prior else None,
                "peak_bytes": group.peak_bytes.get(name) if group else None,
                "rounds": own and len(own.samples(name)),
                **{
                    key: field_of(own, key)
                    for key in ("drift", "drifted", "was_busy", "cold_cache", "cuda_graph")
                },
                "device": environment.device,
                "hardware": environment.hardware,
                "tf32": environment.tf32,
                **status_fields([variant_absence(cell, name)], None, []),
            }


def timing_rows_with_samples(findings: Findings) -> list[Row]:
    """For `fambench time --json`, which has one workload."""
    rows = list(timing_rows(findings))
    for row in rows:
        network, block = row["network"], row["attention"]
        cell = findings.network_timings[network] if network else findings.block_timing
        group = cell.result(TimingGroup) if cell else None
        is_beside = row["backend"] == "tuned" != findings.suite.backend
        variant = tuned_variant(block) if is_beside else block
        estimate = findings.estimated_ms(network, block) if network else None
        row["estimated_added_ms"] = field_of(estimate, "value")
        row["samples_ms"] = (field_of(group, "timings", "wall_ms") or {}).get(variant)
    return rows


def count_rows(findings: Findings) -> list[Row]:
    """For `fambench count --json`."""
    rows = []
    for cell in findings.results.cells:
        row: Row = {
            "network": cell.network,
            "attention": cell.block,
            "shape": shape_field(cell.shape),
        }
        if counted := cell.result(Counted):
            counts = counted.counts
            if cell.network:
                added = (findings.added(cell.network, str(cell.block), name) for name in COUNTS)
                row |= {f"added_{name}": value for name, value in zip(COUNTS, added, strict=True)}
            row |= {"width": counted.width, "paper_flops": counts.paper_flops} | count_fields(
                counted
            )
            row |= counts.model_dump() | counted.model_dump(include={"peers", "sites"})
        rows.append(row | status_fields([cell.hole], counted, []))
    return rows


def run_row(findings: Findings, cell: Cell) -> Row:
    run = cell.result(Trained)
    scores = run.scores if run else None
    has_weights = run and findings.suite.train.save_weights
    return {
        "network": cell.network,
        "attention": cell.block,
        "control": cell.control,
        "seed": cell.seed,
        "fold": cell.fold,
        "status": run.outcome if run else field_of(cell.hole, "status"),
        "reason": field_of(cell.hole, "reason"),
        **{name: scores and metric(scores) for name, metric in METRICS.items()},
        "seconds": field_of(run, "seconds"),
        "train_shape": shape_field(cell.shape),
        "train_width": field_of(cell.recipe, "width"),
        "steps": field_of(cell.recipe, "steps"),
        "channels_last": field_of(run, "recipe", "channels_last"),
        "data": findings.data_label,
        "lung_masks": field_of(findings.data, "lung_masks"),
        "dsc_kind": findings.dsc_kind,
        "weights": f"store/weights/{cell.key}.safetensors" if has_weights else None,
    }
