"""The words that say what a figure was measured on."""

from collections.abc import Iterable

from fambench.analysis.findings import Findings
from fambench.analysis.latency import was_busy
from fambench.analysis.leaderboard import Leaderboard
from fambench.records.base import plural, shape_text
from fambench.records.counts import Counted
from fambench.records.results import Cell
from fambench.records.timing import TimingGroup

BUSY = (
    "Other work competed for the cores, so times and their ratios may be far off: measure again on "
    "an idle machine, with --retime for a run."
)


def width_text(widths: Iterable[float | None]) -> str:
    known = sorted({width for width in widths if width})
    if known in ([1], []):
        return "full width"
    return f"width {known[0]:g}" + (f" to {known[-1]:g}" if len(known) > 1 else "")


def count_scale(findings: Findings) -> str:
    counted = filter(None, (cell.result(Counted) for cell in findings.network_counts.values()))
    widths = width_text(each.width for each in counted)
    return f"{widths}, {shape_text(findings.suite.count.network_shape)}"


def timing_setup(findings: Findings, *cells: Cell | None) -> str:
    """For cells that share one workload."""
    cell = next(iter(cells), None)
    if not (cell and cell.workload):
        return ""
    work, settings = cell.workload, findings.suite.time
    options = {"cold L2": settings.cold_cache, "CUDA graph replay": settings.cuda_graph}
    environment = findings.environment_of(cell)
    options["TF32"] = environment.tf32
    chosen = [name for name, is_on in options.items() if is_on]
    hardware = " and ".join(findings.hardware_of(filter(None, cells)))
    if was_busy(cells):
        hardware += " (busy with other work, so these may be far off)"
    return ", ".join([work.mode, work.precision, work.backend, *chosen, hardware])


def network_time_scale(findings: Findings) -> str:
    cells = list(findings.network_timings.values())
    if not (cells and cells[0].workload):
        return ""
    groups = filter(None, (cell.result(TimingGroup) for cell in cells))
    shape, device = shape_text(cells[0].workload.shape), findings.timing_environment.device
    return f"{width_text(group.width for group in groups)}, {shape}, {device.upper()}"


def train_scale(findings: Findings) -> str:
    if not findings.data:
        return ""
    widths = width_text(row.recipe.width for row in findings.trained.values())
    return f"{findings.data_label}, {widths}, {shape_text(findings.data.size)}"


def score_detail(findings: Findings) -> str:
    if not findings.data:
        return ""
    return f"{findings.score_kind}; {train_scale(findings)}; {findings.data.lung_masks} lung masks"


def split_text(findings: Findings) -> str:
    splits, data = findings.results.splits, findings.data
    if not data:
        return ""
    how = f"{len(splits)} folds" if len(splits) > 1 else "one held-out set"
    if splits[0].by == "patient":
        return f"Split by patient into {how}."
    why = "" if data.patients else ", because the data has no patient ids"
    return (
        f"Split by slice into {how}{why}. Neighbouring slices can fall on both sides, which "
        "raises every score."
    )


def scale_sentence(findings: Findings) -> str:
    sentences = []
    if findings.block_timing or findings.network_timings:
        sentences.append(f"Timed on {findings.timing_hardware}.")
    if findings.timed_while_busy:
        sentences.append(BUSY)
    if findings.data:
        seeds = findings.suite.train.seeds
        sentences.append(f"Trained on {train_scale(findings)}, with {plural(seeds, 'seed')}.")
        sentences.append(f"Lung masks are {findings.data.lung_masks}. {split_text(findings)}")
    if plain := [block.name for block in findings.blocks.values() if block.stays_plain]:
        sentences.append(f"These have no tuned form, and ran plain: {', '.join(plain)}.")
    cells = findings.results.cells
    if waiting := sum(cell.outcome is None for cell in cells):
        sentences.append(f"Partial: {waiting} of {len(cells)} cells are not measured yet.")
    return " ".join(sentences) or "Counts only."


def answer_sentence(findings: Findings, board: Leaderboard) -> str | None:
    if not findings.data or not board.entries:
        return None
    phrases = {
        "better": "Better than no attention",
        "worse": "Worse than no attention",
        "same": "Within 1 point of no attention",
        "unresolved": "Not distinguishable from no attention",
    }
    groups: dict[str, list[str]] = {}
    for entry in board.entries:
        phrase = phrases.get(entry.gain.verdict) or f"No verdict ({entry.gain.reason})"
        groups.setdefault(phrase, []).append(str(entry.block))
    found = " ".join(f"{phrase}: {', '.join(blocks)}." for phrase, blocks in groups.items())
    return f"{findings.metric.title}, at this run's scale. {found}"
