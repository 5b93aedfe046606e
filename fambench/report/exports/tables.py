"""The rows of Tables 2 and 3, and of the leaderboard."""

from collections.abc import Iterator
from dataclasses import asdict

from fambench.analysis.accuracy import TrainedRow
from fambench.analysis.findings import Findings
from fambench.analysis.latency import was_busy
from fambench.analysis.leaderboard import leaderboard
from fambench.analysis.models import Model
from fambench.analysis.paper import printed as paper
from fambench.analysis.paper.judging import printed_for
from fambench.analysis.profiles import profile_alone
from fambench.loading.syntax import options_text
from fambench.records.base import shape_text
from fambench.records.counts import PAPER_CATEGORIES, Counted
from fambench.records.results import Cell
from fambench.records.suite import PAPER_BLOCK_SHAPE
from fambench.records.timing import Interval
from fambench.records.variant import BASELINE, Variant
from fambench.report.exports.fields import (
    COUNTS,
    Row,
    all_gain_fields,
    count_fields,
    field_of,
    ratio_fields,
    score_fields,
    shape_field,
)
from fambench.report.exports.profile import spelling_fields

LEADERBOARD_SETUP = (
    *("count_shape", "train_shape", "seeds", "data", "split", "lung_masks", "dsc_kind"),
    *("device", "tf32"),
)


def table2_row(findings: Findings, block: Variant) -> Row:
    described, shape = findings.blocks[block], findings.suite.block_shape
    count_cell, time_cell = findings.block_counts.get(block), findings.block_timing
    counted = count_cell.result(Counted) if count_cell else None
    latency = findings.latency(block, time_cell)
    printed = (
        paper.TABLE2.get(str(described.standard_name), {}) if shape == PAPER_BLOCK_SHAPE else {}
    )
    return {
        "attention": block.block,
        "shape": shape_text(shape),
        **{f"{c}_flops": field_of(counted, "counts", f"{c}_flops") for c in PAPER_CATEGORIES},
        "total_flops": field_of(counted, "counts", "paper_flops"),
        "printed_flops": printed.get("total"),
        **count_fields(counted),
        "latency_ms": latency.median_ms,
        "latency_baseline": field_of(latency.baseline, "block"),
        **ratio_fields(latency),
        "tuned_latency_ms": latency.tuned.median_ms,
        "floor_ms": latency.minimal_pass_ms,
        "prior_ms": latency.prior_ms,
        "end_to_end_ms": latency.with_prior_ms,
        "peak_bytes": latency.peak_bytes,
        "device": findings.timing_environment.device,
        "hardware": findings.timing_environment.hardware,
        "tf32": findings.timing_environment.tf32,
        "time_was_busy": was_busy([time_cell]) if time_cell else None,
        **{key: field_of(time_cell, "workload", key) for key in ("precision", "mode")},
        "backend": findings.backend_of(block, field_of(time_cell, "workload", "backend")),
        "options": options_text(described.options),
        **findings.standing(None, block)._asdict(),
    }


def table3_row(findings: Findings, network: str, block: Variant) -> Row:
    count_cell, counted = (
        findings.network_counts.get((network, block)),
        findings.counted(network, block),
    )
    latency = findings.latency_in(network, block)
    trained, printed = findings.row(network, block), printed_for(findings, network, block)
    estimate = findings.estimated_ms(network, block)
    environment = findings.training_environment if trained else findings.timing_environment
    described, data = findings.blocks[block], findings.data if trained else None
    return {
        "network": network,
        "attention": block.block,
        **count_fields(counted),
        "paper_rule_macs": field_of(counted, "counts", "paper_rule_macs"),
        **{f"added_{name}": findings.added(network, block, name) for name in COUNTS},
        **score_fields(findings, trained),
        "dsc": None,
        **{name: trained.metric(name) if trained else None for name in findings.metric_names},
        **all_gain_fields(findings, block, network),
        **_training(findings, trained, network, block),
        "latency_ms": latency.median_ms,
        **ratio_fields(latency),
        "prior_ms": latency.prior_ms,
        "peak_bytes": latency.peak_bytes,
        "estimated_added_ms": estimate.value if isinstance(estimate, Interval) else None,
        **findings.standing(network, block)._asdict(),
        "count_shape": shape_field(field_of(counted or count_cell, "shape")),
        "count_width": field_of(counted, "width"),
        "time_width": field_of(latency.group, "width"),
        **_time_setup(findings, block, [latency.cell] if latency.cell else []),
        "estimate_shape": shape_field(field_of(findings.site_cell(), "workload", "shape")),
        "train_shape": shape_field(trained.cells[0].shape) if trained else None,
        **{f"train_{key}": field_of(trained, "recipe", key) for key in ("width", "precision")},
        "train_backend": findings.backend_of(block, field_of(trained, "recipe", "backend")),
        "train_hardware": findings.hardware_of(trained.cells) if trained else None,
        "steps": field_of(trained, "recipe", "steps"),
        "seeds": len(trained.by_seed) if trained else None,
        "data": findings.data_label if data else None,
        "task": field_of(data, "task"),
        "recipe": field_of(trained, "recipe", "recipe"),
        "split": findings.results.splits[0].by if data else None,
        "lung_masks": field_of(data, "lung_masks"),
        "dsc_kind": findings.score_kind if data else None,
        "device": environment.device,
        "tf32": environment.tf32,
        "options": options_text(described.options),
        "narrowed_options": options_text(described.narrowed_options or {}) or None,
        **{f"printed_{name}": field_of(printed, name) for name in paper.Printed._fields},
    }


def _time_setup(findings: Findings, block: Variant, cells: list[Cell]) -> Row:
    workload = cells[0].workload if cells else None
    return {
        "time_shape": shape_field(findings.latency(block, cells[0]).shape) if cells else None,
        **{f"time_{key}": field_of(workload, key) for key in ("precision", "mode", "cuda_graph")},
        "time_backend": findings.backend_of(block, field_of(workload, "backend")),
        "time_hardware": findings.hardware_of(cells) if cells else None,
        "time_was_busy": was_busy(cells) if cells else None,
    }


def _training(findings: Findings, row: TrainedRow | None, network: str, block: Variant) -> Row:
    course = findings.convergence(network, block) if row else None
    fields = ("steps_to_target", "seconds_to_target", "mean_loss", "final_loss")
    return {
        "floor_score": field_of(row, "pass_mark", "score"),
        "whole_lung_dsc": field_of(row, "pass_mark", "score") if findings.is_lung_ct else None,
        **{name: field_of(course, name) for name in fields},
        "dead_gate_share": row.site_mean(lambda site: site.gate_is_dead) if row else None,
        "empty_prior_share": row.site_mean(lambda site: site.empty_prior_share) if row else None,
    }


def leaderboard_rows(findings: Findings) -> Iterator[Row]:
    board = leaderboard(findings)
    for entry in board.entries if findings.networks else ():
        setup = table3_row(findings, board.networks[0], entry.block)
        fields = {
            key: value
            for key, value in asdict(entry).items()
            if key not in ("gain", "block", "trained")
        }
        yield {
            "attention": entry.block.block,
            **fields,
            **{f"trained_{key}": value for key, value in asdict(entry.trained).items()},
            "is_pareto": entry.block in board.front,
            "time_is_estimate": board.time_is_estimate,
            **_time_setup(findings, entry.block, board.time_cells),
            "memory_mode": field_of(findings.block_timing, "workload", "mode"),
            **all_gain_fields(findings, entry.block, None),
            "dsc_networks": entry.gain.networks,
            "train_widths": " ".join(
                f"{findings.trained[n, BASELINE].recipe.width:g}"
                for n in findings.gains.ranked_networks
            ),
            "networks": " ".join(board.networks),
            **{key: setup[key] for key in LEADERBOARD_SETUP},
            **spelling_fields(profile_alone(findings, entry.block)),
        }


def summary_row(model: Model) -> Row:
    """Every figure is of the one model."""
    findings, latency, row = model.findings, model.latency, model.row
    batched = max(model.latencies[::-1], key=lambda each: (each.shape or (0,))[0], default=latency)
    return {
        "network": model.network,
        "attention": model.variant.block,
        "control": model.variant.control,
        "params": model.count("params"),
        "macs": model.count("macs"),
        "is_lower_bound": field_of(model.counted, "counts", "is_lower_bound"),
        "latency_ms": latency.median_ms,
        "prior_ms": latency.prior_ms,
        "images_per_second": batched.images_per_second,
        **{
            f"throughput_{key}": field_of(batched.cell, "workload", key)
            for key in ("precision", "cuda_graph")
        },
        "throughput_shape": shape_field(batched.shape),
        **score_fields(findings, row),
        "seed_scores": " ".join(map(str, row.seed_scores)) if row else None,
        **all_gain_fields(findings, model.variant, model.network),
        **model.standing._asdict(),
        "count_shape": shape_field(field_of(model.counted, "shape")),
        "count_width": field_of(model.counted, "width"),
        "time_width": field_of(latency.group, "width"),
        **_time_setup(findings, model.variant, [latency.cell] if latency.cell else []),
        "steps": field_of(row, "recipe", "steps"),
        "seeds": len(row.by_seed) if row else None,
        "data": findings.data_label if row else None,
    }
