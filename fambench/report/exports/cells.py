"""A row for each single measurement: a timed variant, a count or a training run."""

from fambench.analysis.findings import Findings
from fambench.analysis.latency import Latency
from fambench.analysis.standing import standing_of
from fambench.records.counts import Counted
from fambench.records.results import Cell
from fambench.records.training import Trained
from fambench.report.exports.fields import (
    COUNTS,
    Row,
    count_fields,
    field_of,
    ratio_fields,
    shape_field,
)

TIMING_FLAGS = ("drift", "drifted", "was_busy", "cold_cache", "gpu_was_shared")


def timing_row(findings: Findings, latency: Latency) -> Row:
    cell, timings, variant = latency.cell, latency.timings, latency.variant
    assert cell and cell.workload
    environment = findings.environment_of(cell)
    return {
        "network": cell.network,
        "attention": variant.block,
        "is_as_trained": cell.kind == "time-trained",
        "control": variant.control,
        "shape": shape_field(latency.shape),
        "width": field_of(latency.group, "width"),
        "precision": cell.workload.precision,
        "mode": cell.workload.mode,
        "cuda_graph": cell.workload.cuda_graph,
        "backend": findings.backend_of(variant, cell.workload.backend),
        "latency_ms": latency.median_ms,
        "images_per_second": latency.images_per_second if cell.network else None,
        "spread_ms": latency.spread_ms,
        "event_ms": latency.event_ms,
        "latency_baseline": field_of(latency.baseline, "block"),
        **ratio_fields(latency),
        "prior_ms": latency.prior_ms,
        "peak_bytes": latency.peak_bytes,
        "rounds": timings and len(timings.samples(variant)),
        "processes": timings and max(1, len(timings.process_rounds)),
        **{key: field_of(timings, key) for key in TIMING_FLAGS},
        **{key: getattr(environment, key) for key in ("device", "hardware", "tf32")},
        **standing_of([latency.absence])._asdict(),
    }


def timing_row_with_samples(findings: Findings, latency: Latency) -> Row:
    """For `fambench time --json`. Sites are timed under the first workload alone."""
    network = field_of(latency.cell, "network")
    estimate = (
        findings.estimated_ms(network, latency.variant)
        if network and latency.cell == findings.network_timings[network]
        else None
    )
    return timing_row(findings, latency) | {
        "estimated_added_ms": field_of(estimate, "value"),
        "samples_ms": latency.timings and latency.timings.samples(latency.variant),
    }


def count_rows(findings: Findings) -> list[Row]:
    """For `fambench count --json`."""
    rows = []
    for cell in findings.results.cells:
        row: Row = {
            "network": cell.network,
            "attention": cell.block,
            "shape": shape_field(field_of(cell.result(Counted) or cell, "shape")),
        }
        if counted := cell.result(Counted):
            counts = counted.counts
            if cell.network and cell.variant:
                added = (findings.added(cell.network, cell.variant, name) for name in COUNTS)
                row |= {f"added_{name}": value for name, value in zip(COUNTS, added, strict=True)}
            row |= {"width": counted.width, "paper_flops": counts.paper_flops} | count_fields(
                counted
            )
            row |= counts.model_dump() | counted.model_dump(include={"peers", "sites"})
        rows.append(row | standing_of([cell.absence], counted)._asdict())
    return rows


def run_row(findings: Findings, cell: Cell) -> Row:
    run = cell.result(Trained)
    scores = run.scores if run else None
    has_weights = run and findings.suite.train.save_weights
    return {
        "network": cell.network,
        "attention": cell.block,
        "control": field_of(cell.variant, "control"),
        "seed": cell.seed,
        "fold": cell.fold,
        "budget": cell.budget,
        "status": run.outcome if run else field_of(cell.absence, "status"),
        "reason": field_of(cell.absence, "reason"),
        **{name: scores and scores.mean(name) for name in findings.metric_names},
        "seconds": None if run and run.shared_device else field_of(run, "seconds"),
        "train_shape": shape_field(cell.shape),
        "train_width": field_of(cell.recipe, "width"),
        "steps": field_of(cell.recipe, "steps"),
        "train_precision": field_of(run, "recipe", "precision"),  # `precision` is a score
        **{key: field_of(run, "recipe", key) for key in ("channels_last", "cuda_graph", "compile")},
        **{key: field_of(run, key) for key in ("eager_because", "unrepeatable_because")},
        "data": findings.data_label,
        "lung_masks": field_of(findings.data, "lung_masks"),
        "dsc_kind": findings.score_kind,
        "weights": f"store/weights/{cell.key}.safetensors" if has_weights else None,
    }
