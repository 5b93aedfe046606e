"""The data set and its splits: the FAM paper's Table 1."""

from fambench.records.base import plural, shape_text
from fambench.records.data import DataSummary, SplitSummary
from fambench.report import values as v
from fambench.report.document import ABSENT, Column, Table, Value
from fambench.report.wording import listed

MOST_NAMED_CLASSES = 20


def data_table(data: DataSummary, splits: list[SplitSummary]) -> Table:
    def row(name: str, positive: int, negative: int, patients: int | None) -> list[Value]:
        kinds = (
            [ABSENT] * 2 if data.task == "classification" else map(v.number, (positive, negative))
        )
        return [Value(name.capitalize()), *kinds, v.number(positive + negative), v.number(patients)]

    rows = [row("all", data.positive, data.slices - data.positive, data.patients)]
    for fold, split in enumerate(splits):
        name, tested = f"fold {fold}: " if splits[1:] else "", split.test_patients
        others = (
            data.patients - tested if data.patients and tested and split.by == "patient" else None
        )
        rows.append(row(f"{name}training", split.train_positive, split.train_negative, others))
        if split.validation_positive or split.validation_negative:
            rows.append(
                row(f"{name}validation", split.validation_positive, split.validation_negative, None)
            )
        rows.append(row(f"{name}test", split.test_positive, split.test_negative, tested))
    is_lung_ct = data.task == "lung-ct"
    titles = (
        "With a lesion" if is_lung_ct else "With foreground",
        "Without",
        "Slices" if is_lung_ct else "Samples",
        "Patients",
    )
    name = "the synthetic phantom" if data.synthetic else data.name
    title = f"Table 1. Slices of {name}" if is_lung_ct else f"Samples of {name}"
    notes = [data.task_evidence, *(_lung_notes(data) if is_lung_ct else [_contents(data)])]
    notes += [data.normalisation, data.id_source, *data.notes]
    return Table("table1", title, [Column("Set", is_text=True), *map(Column, titles)], rows, notes)


def _contents(data: DataSummary) -> str:
    size = shape_text(data.size) + (
        ""
        if data.size == data.largest_size
        else f" at the median, and at most {shape_text(data.largest_size)}"
    )
    names = list(data.regions or data.class_names)
    named = f": {listed(names)}" if len(names) <= MOST_NAMED_CLASSES else ""
    kind = "regions" if data.regions else "classes"
    return (
        f"Samples are {size}, with {plural(data.channels, 'channel')}. There are {len(names)} "
        f"{kind}{named}."
    )


def _lung_notes(data: DataSummary) -> list[str]:
    held = (
        "" if data.lesion_in_lungs is None else f" and {data.lesion_in_lungs:.1%} of lesion pixels"
    )
    notes = [
        f"Lung masks are {data.lung_masks}, and cover {data.lung_coverage or 0:.1%} of the "
        f"image{held}."
    ]
    if data.prior_dice is not None and data.fixed_prior_dice is not None:
        notes.append(
            f"Made at each slice's own size, the prior has a pooled Dice of {data.prior_dice:.3f}. "
            f"With the authors' fixed threshold of 70 that is {data.fixed_prior_dice:.3f}."
        )
    return notes
