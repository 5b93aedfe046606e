"""The words that say what a figure was measured on."""

from collections import defaultdict
from collections.abc import Iterable

from fambench import __version__
from fambench.analysis.findings import Findings
from fambench.analysis.latency import was_busy
from fambench.records.base import Shape, plural, shape_text
from fambench.records.counts import Counted
from fambench.records.recipe import LOSSES
from fambench.records.results import Cell
from fambench.records.timing import TimingGroup, Workload
from fambench.report.wording import listed

BUSY = (
    "Other work ran on the machine meanwhile, so times may be far off. Measure them again on an "
    "idle one, with --retime."
)
TASK_NAMES = {
    "lung-ct": "lesion segmentation in lung CT",
    "segmentation": "segmentation",
    "classification": "classification",
}


def width_text(widths: Iterable[float | None]) -> str:
    known = sorted({width for width in widths if width})
    if known in ([1], []):
        return "full width"
    return f"width {known[0]:g}" + (f" to {known[-1]:g}" if len(known) > 1 else "")


def _scale(runs: Iterable[tuple[Cell, float | None, Shape]]) -> str:
    """Networks may pad one image to different shapes, so those with a larger one are named."""
    widths, networks = [], defaultdict[Shape, dict[str | None, None]](dict)
    for cell, width, shape in runs:
        widths.append(width)
        networks[shape][cell.network] = None
    if not widths:
        return ""
    smallest, *larger = sorted(networks)
    others = "; ".join(f"{shape_text(shape)} in {listed(networks[shape])}" for shape in larger)
    return f"{width_text(widths)}, {shape_text(smallest)}" + (f" ({others})" if others else "")


def scale_of_counts(cells: Iterable[Cell | None]) -> str:
    return _scale(
        (cell, counted.width, counted.shape)
        for cell in cells
        if cell and (counted := cell.result(Counted))
    )


def count_scale(findings: Findings) -> str:
    return scale_of_counts(findings.network_counts.values())


def scale_of_times(cells: Iterable[Cell | None]) -> str:
    return _scale(
        (cell, group.width, group.padded_shape or group.workload.shape)
        for cell in cells
        if cell and (group := cell.result(TimingGroup))
    )


def network_time_scale(findings: Findings) -> str:
    scale = scale_of_times(findings.network_timings.values())
    return scale and f"{scale}, {findings.timing_environment.device.upper()}"


def workload_text(findings: Findings, work: Workload) -> str:
    on_gpu = findings.timing_environment.device == "cuda"
    launching = ["as a CUDA graph" if work.cuda_graph else "eager"] if on_gpu else []
    return ", ".join([work.precision, *launching])


def timing_setup(findings: Findings, *cells: Cell | None) -> str:
    """For cells that share one workload."""
    cell = next(iter(cells), None)
    if not (cell and cell.workload):
        return ""
    work, hardware = cell.workload, findings.hardware_of(cells)
    options = {
        "cold L2": findings.suite.time.cold_cache,
        "TF32": findings.environment_of(cell).tf32,
    }
    if was_busy(cells):
        hardware += " (busy with other work, so these may be far off)"
    chosen = [name for name, is_on in options.items() if is_on]
    return ", ".join(
        [work.mode, workload_text(findings, work), f"{work.backend} backend", *chosen, hardware]
    )


def train_scale(findings: Findings) -> str:
    rows = list(findings.trained.values())
    if not (findings.data and rows):
        return ""
    size = shape_text(rows[0].recipe.patch or findings.data.size)
    size = f"patches of {size}" if rows[0].recipe.patch else size
    return f"{findings.data_label}, {width_text(row.recipe.width for row in rows)}, {size}"


def score_title(findings: Findings) -> str:
    return findings.metric.title if findings.results.scoring else "Score"


def score_detail(findings: Findings) -> str:
    scoring, data = findings.results.scoring, findings.data
    if not (scoring and data and findings.trained):
        return ""
    parts = [findings.score_kind]
    if data.task != "classification":
        parts.append(
            "at the labels' own size" if scoring.is_at_own_size else "at the training size"
        )
    return ", ".join(
        map(str, [*parts, f"{data.lung_masks} lung masks"] if data.lung_masks else parts)
    )


def tested_on(findings: Findings) -> str | None:
    """An outside test set is tested alone, unless the suite pools it with the rest."""
    outside, splits = findings.suite.data.test_path, findings.results.splits
    if not (outside and splits):
        return findings.data_label
    return outside if splits[0].by == "given" else f"{findings.data_label} and {outside}"


def split_text(findings: Findings) -> str:
    splits, data = findings.results.splits, findings.data
    if not (data and splits):
        return ""
    first, how = splits[0], f"{len(splits)} folds" if splits[1:] else "a training and a test set"
    if first.by == "given":
        outside = findings.suite.data.test_path
        text = f"The test set was {outside}." if outside else "The data's own split was kept."
        if removed := first.removed_from_training:
            text += (
                f" {plural(removed, 'sample')} of a held-out patient or picture were taken out of "
                "training."
            )
        return text
    if first.by != "slice":
        return f"The data was split by {first.by} into {how}."
    why = "" if data.patients else ", because it has no patient ids"
    return (
        f"The data was split by slice into {how}{why}. Neighbouring slices can fall on both sides, "
        "which raises every score."
    )


def steps_text(findings: Findings) -> str:
    steps = sorted({row.recipe.steps for row in findings.trained.values()})
    return f"{steps[0]:,} to {steps[-1]:,} steps" if steps[1:] else plural(steps[0], "step")


def scale_sentence(findings: Findings) -> str:
    sentences = []
    if findings.data and findings.trained:
        seeds, task = plural(findings.suite.train.seeds, "seed"), TASK_NAMES[findings.data.task]
        task = f"3-D {task}" if findings.data.dims == 3 else task
        sentences.append(f"The task is {task}.")
        recipes = [row.recipe for row in findings.trained.values()]
        sentences.append(
            f"Networks at {width_text(each.width for each in recipes)} were trained on "
            f"{samples_text(findings)} from {findings.data_label}, for {steps_text(findings)} "
            f"with {seeds}."
        )
        sentences.append(split_text(findings))
    if any(cell.workload for cell in findings.results.cells):
        sentences.append(f"Times were measured on {findings.timing_hardware}.")
    if findings.timed_while_busy:
        sentences.append(BUSY)
    if plain := [block.name for block in findings.blocks.values() if block.stays_plain]:
        sentences.append(
            f"The tuned backend has nothing for {listed(plain)}, which ran as written."
        )
    cells = findings.results.cells
    if waiting := sum(cell.outcome is None for cell in cells):
        sentences.append(f"Partial: {waiting} of {len(cells)} cells are not measured yet.")
    sentences = sentences or ["This run only counted operations."]
    if (version := findings.results.fambench_version) != __version__:
        sentences.append(f"The figures were measured by fambench {version}.")
    return " ".join(sentences)


def samples_text(findings: Findings) -> str:
    """What a training batch is made of."""
    assert findings.data
    patch = next(iter(findings.trained.values())).recipe.patch
    return f"{'patches' if patch else 'samples'} of {shape_text(patch or findings.data.size)}"


def loss_text(findings: Findings) -> str:
    loss = findings.suite.train.loss
    if loss in LOSSES and findings.data and findings.data.task == "classification":
        return "cross-entropy"
    return {"dice+cross-entropy": "Dice plus cross-entropy", "dice": "Dice"}.get(loss, loss)


def is_patched(findings: Findings) -> bool:
    """Whether the trained networks take patches, so that their times are not of whole images."""
    return any(row.recipe.patch for row in findings.trained.values())
