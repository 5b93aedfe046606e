"""Flat, unrounded rows for the CSVs and DataFrames. A missing figure is None, with a reason."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fambench.analysis import paper
from fambench.analysis.accuracy import METRICS, TrainedRow
from fambench.analysis.convergence import convergence
from fambench.analysis.differences import Difference
from fambench.analysis.findings import Findings
from fambench.analysis.latency import variant_hole
from fambench.analysis.leaderboard import leaderboard
from fambench.records.base import Hole, Shape, shape_text
from fambench.records.counts import PAPER_CATEGORIES, PEERS, Counted
from fambench.records.results import BASELINE, Cell
from fambench.records.suite import PAPER_BLOCK_SHAPE
from fambench.records.timing import FLOOR, Interval, TimingGroup, tuned_variant
from fambench.records.training import Trained

Row = dict[str, Any]
COUNTS = ("params", "macs", "elementwise", "reduced", "bytes_moved")
LEADERBOARD_SETUP = (
    *("count_shape", "time_precision", "time_mode", "time_backend", "train_shape", "seeds"),
    *("data", "split", "lung_masks", "dsc_kind", "device"),
)


def all_rows(findings: Findings) -> dict[str, list[Row]]:
    return {
        "table2": [table2_row(findings, block) for block in findings.attention],
        "table3": [table3_row(findings, n, b) for n in findings.networks for b in findings.blocks],
        "leaderboard": list(_leaderboard_rows(findings)),
        "timings": list(timing_rows(findings)),
        "runs": [_run_row(findings, cell) for cell in findings.results.of_kind("train")],
    }


def options_text(options: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


def _get(record: object, *names: str) -> Any:
    for name in names:
        record = getattr(record, name, None)
    return record


def _shape(shape: Shape | None) -> str | None:
    return shape and shape_text(shape)


def _counts(counted: Counted | None) -> Row:
    row = {name: _get(counted, "counts", name) for name in (*COUNTS, "is_lower_bound")}
    for name in PEERS:
        column = "torch_flops" if name == "torch" else f"{name}_macs"
        row[column] = _get(counted and counted.peers.get(name), "value")
    return row


def _median_ms(group: TimingGroup | None, name: str) -> float | None:
    return group.timings.median_ms(name) if group and group.timings and group.has(name) else None


def _ratio(group: TimingGroup | None, name: str, baseline: str | None) -> Row:
    ratio = None
    if group and group.timings and baseline and name != baseline and group.has(name, baseline):
        ratio = group.timings.ratio(name, baseline)
    parts = {"": "value", "_low": "low", "_high": "high", "_verdict": "verdict"}
    return {f"latency_ratio{suffix}": _get(ratio, part) for suffix, part in parts.items()}


def _standing(holes: list[Hole | None], counted: Counted | None, skipped: list[str]) -> Row:
    known = sorted(filter(None, holes), key=lambda hole: not hole.is_failure)
    reasons = [hole.reason for hole in known]
    reasons += [
        f"{name}: {p.reason}" for name, p in (counted.peers if counted else {}).items() if p.reason
    ]
    reasons += [f"Not in this run: {', '.join(skipped)}."] if skipped else []
    return {
        "status": known[0].status if known else "ok",
        "reason": " ".join(dict.fromkeys(reasons)) or None,
    }


def block_baseline(group: TimingGroup | None) -> str | None:
    """Blocks alone have no `none` to compare with, so the first one that was timed serves."""
    return next(iter(group.timings.wall_ms)) if group and group.timings else None


def table2_row(findings: Findings, block: str) -> Row:
    described, shape = findings.blocks[block], findings.suite.block_shape
    count_cell, time_cell = findings.block_counts.get(block), findings.block_timing
    counted = count_cell.result(Counted) if count_cell else None
    group = time_cell.result(TimingGroup) if time_cell else None
    printed = (
        paper.TABLE2.get(str(described.standard_name), {}) if shape == PAPER_BLOCK_SHAPE else {}
    )
    latency = _median_ms(group, block)
    prior_ms = _get(group, "prior_ms") if described.takes_prior else None
    skipped = [part for part, cell in (("count", count_cell), ("time", time_cell)) if not cell]
    return {
        "attention": block,
        "shape": shape_text(shape),
        **{f"{c}_flops": _get(counted, "counts", f"{c}_flops") for c in PAPER_CATEGORIES},
        "total_flops": _get(counted, "counts", "paper_flops"),
        "printed_flops": printed.get("total"),
        **_counts(counted),
        "latency_ms": latency,
        "latency_baseline": block_baseline(group),
        **_ratio(group, block, block_baseline(group)),
        "tuned_latency_ms": _median_ms(group, tuned_variant(block)),
        "floor_ms": _median_ms(group, FLOOR),
        "prior_ms": prior_ms,
        "end_to_end_ms": latency and latency + (prior_ms or 0),
        "peak_bytes": group.peak_bytes.get(block) if group else None,
        "device": findings.timing_environment.device,
        "hardware": findings.timing_environment.hardware,
        **{key: _get(time_cell, "workload", key) for key in ("precision", "mode")},
        "backend": findings.backend_of(block, _get(time_cell, "workload", "backend")),
        "options": options_text(described.options),
        **_standing([_get(count_cell, "hole"), variant_hole(time_cell, block)], counted, skipped),
    }


def table3_row(findings: Findings, network: str, block: str) -> Row:
    count_cell, counted = (
        findings.network_counts.get((network, block)),
        findings.counted(network, block),
    )
    time_cell, group = findings.network_timings.get(network), findings.network_group(network)
    trained, printed = findings.row(network, block), findings.printed(network, block)
    estimate = findings.estimated_ms(network, block)
    parts = {"count": count_cell, "time": time_cell, "train": trained}
    holes = [_get(count_cell, "hole"), variant_hole(time_cell, block)]
    standing = _standing(holes, counted, [part for part, cell in parts.items() if not cell])
    if trained and trained.status != "ok":
        status = (
            standing["status"]
            if standing["status"] in ("failed", "out of memory")
            else trained.status
        )
        reasons = dict.fromkeys(filter(None, [trained.standing[1], standing["reason"]]))
        standing = {"status": status, "reason": " ".join(reasons)}
    environment = findings.training_environment if trained else findings.timing_environment
    described, data = findings.blocks[block], findings.data if trained else None
    return {
        "network": network,
        "attention": block,
        **_counts(counted),
        "paper_rule_macs": _get(counted, "counts", "paper_rule_macs"),
        **{f"added_{name}": findings.added(network, block, name) for name in COUNTS},
        **{name: trained.metric(name) if trained else None for name in METRICS},
        **_gain(findings.gain(block, network) if trained and block != BASELINE else None),
        **_training(findings, trained, network),
        "latency_ms": _median_ms(group, block),
        **_ratio(group, block, BASELINE),
        "prior_ms": _get(group, "prior_ms") if described.takes_prior else None,
        "peak_bytes": group.peak_bytes.get(block) if group else None,
        "estimated_added_ms": estimate.value if isinstance(estimate, Interval) else None,
        **standing,
        "count_shape": _shape(_get(count_cell, "shape")),
        "count_width": _get(counted, "width"),
        "time_shape": _shape(_get(time_cell, "workload", "shape")),
        "time_width": _get(group, "width"),
        **{f"time_{key}": _get(time_cell, "workload", key) for key in ("precision", "mode")},
        "time_backend": findings.backend_of(block, _get(time_cell, "workload", "backend")),
        "estimate_shape": _shape(_get(findings.site_cell(), "workload", "shape")),
        "train_shape": _shape(trained.cells[0].shape) if trained else None,
        **{f"train_{key}": _get(trained, "recipe", key) for key in ("width", "precision")},
        "train_backend": findings.backend_of(block, _get(trained, "recipe", "backend")),
        "steps": _get(trained, "recipe", "steps"),
        "seeds": len(trained.by_seed) if trained else None,
        "data": findings.data_label if data else None,
        "split": findings.results.splits[0].by if data else None,
        "lung_masks": _get(data, "lung_masks"),
        "dsc_kind": findings.dsc_kind if data else None,
        "device": environment.device,
        "options": options_text(described.options),
        "narrowed_options": options_text(described.narrowed_options or {}) or None,
        **{f"printed_{name}": _get(printed, name) for name in paper.Printed._fields},
    }


def _gain(gain: Difference | None) -> Row:
    return {
        "dsc_gain": _get(gain, "value"),
        **{
            f"dsc_gain_{part}": _get(gain, "estimate", part)
            for part in ("low", "high", "detectable")
        },
        "dsc_verdict": _get(gain, "verdict"),
        "dsc_verdict_reason": _get(gain, "reason"),
    }


def _training(findings: Findings, row: TrainedRow | None, network: str) -> Row:
    course = convergence(row, findings.trained[network, BASELINE]) if row else None
    fields = ("steps_to_baseline", "seconds_to_baseline", "mean_loss", "final_loss")
    return {
        "whole_lung_dsc": _get(row, "lung_floor"),
        **{name: _get(course, name) for name in fields},
        "dead_gate_share": row.site_mean(lambda site: site.gate_is_dead) if row else None,
        "empty_prior_share": row.site_mean(lambda site: site.empty_prior_share) if row else None,
    }


def _leaderboard_rows(findings: Findings) -> Iterator[Row]:
    board = leaderboard(findings)
    for entry in board.entries if findings.networks else ():
        setup = table3_row(findings, board.networks[0], entry.block)
        fields = {
            key: value for key, value in asdict(entry).items() if key not in ("gain", "block")
        }
        yield {
            "attention": entry.block,
            **fields,
            "time_is_estimate": board.time_is_estimate,
            "time_shape": _shape(board.time_shape),
            **_gain(entry.gain),
            "dsc_networks": entry.gain.networks,
            "train_widths": " ".join(
                f"{findings.trained[n, BASELINE].recipe.width:g}" for n in findings.ranked_networks
            ),
            "networks": " ".join(board.networks),
            **{key: setup[key] for key in LEADERBOARD_SETUP},
        }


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
                "width": _get(group, "width"),
                "precision": cell.workload.precision,
                "mode": cell.workload.mode,
                "backend": "tuned"
                if is_tuned
                else findings.backend_of(block, cell.workload.backend),
                "latency_ms": own and own.median_ms(name),
                "spread_ms": own and own.spread_ms(name),
                "event_ms": own and own.median_event_ms(name),
                "latency_baseline": block if is_tuned else baseline,
                **_ratio(group, name, block if is_tuned else baseline),
                "prior_ms": _get(group, "prior_ms") if takes_prior else None,
                "peak_bytes": group.peak_bytes.get(name) if group else None,
                "rounds": own and len(own.samples(name)),
                **{
                    key: _get(own, key)
                    for key in ("drift", "drifted", "was_busy", "cold_cache", "cuda_graph")
                },
                "device": environment.device,
                "hardware": environment.hardware,
                **_standing([variant_hole(cell, name)], None, []),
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
        row["estimated_added_ms"] = _get(estimate, "value")
        row["samples_ms"] = (_get(group, "timings", "wall_ms") or {}).get(variant)
    return rows


def count_rows(findings: Findings) -> list[Row]:
    """For `fambench count --json`."""
    rows = []
    for cell in findings.results.cells:
        row: Row = {"network": cell.network, "attention": cell.block, "shape": _shape(cell.shape)}
        if counted := cell.result(Counted):
            counts = counted.counts
            if cell.network:
                added = (findings.added(cell.network, str(cell.block), name) for name in COUNTS)
                row |= {f"added_{name}": value for name, value in zip(COUNTS, added, strict=True)}
            row |= {"width": counted.width, "paper_flops": counts.paper_flops} | _counts(counted)
            row |= counts.model_dump() | counted.model_dump(include={"peers", "sites"})
        rows.append(row | _standing([cell.hole], counted, []))
    return rows


def _run_row(findings: Findings, cell: Cell) -> Row:
    run = cell.result(Trained)
    scores = run.scores if run else None
    has_weights = run and findings.suite.train.save_weights
    return {
        "network": cell.network,
        "attention": cell.block,
        "control": cell.control,
        "seed": cell.seed,
        "fold": cell.fold,
        "status": run.outcome if run else _get(cell.hole, "status"),
        "reason": _get(cell.hole, "reason"),
        **{name: scores and metric(scores) for name, metric in METRICS.items()},
        "seconds": _get(run, "seconds"),
        "train_shape": _shape(cell.shape),
        "train_width": _get(cell.recipe, "width"),
        "steps": _get(cell.recipe, "steps"),
        "data": findings.data_label,
        "lung_masks": _get(findings.data, "lung_masks"),
        "dsc_kind": findings.dsc_kind,
        "weights": f"store/weights/{cell.key}.safetensors" if has_weights else None,
    }
