"""`fambench data inspect` and `fambench data fetch`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fambench.cli import options
from fambench.errors import InputError, unknown_name

app = Typer(help="Inspect or download data.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def inspect(
    path: Annotated[Path, Argument(help="A data folder, or a CSV manifest.")],
    json: options.Json = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="For the contact sheet: reports/data/NAME by default."),
    ] = None,
    task: options.Task = None,
    dims: options.Dims = None,
    test_data: options.TestData = None,
    masks: options.Masks = None,
    ignore_label: options.IgnoreLabel = None,
    prior: options.Prior = None,
    exif: options.Exif = None,
    intensity: options.Intensity = None,
    lesion_labels: options.LesionLabels = None,
    prior_threshold: options.PriorThreshold = None,
) -> None:
    """Show how a data set is read, and draw a contact sheet."""
    import numpy as np

    from fambench.cli.output import show, show_json
    from fambench.data.splits import make_splits
    from fambench.execution.progress import Progress
    from fambench.report.build import picture_bytes
    from fambench.report.sections.cases import contact_sheet
    from fambench.report.sections.data import data_table
    from fambench.report.style import styled
    from fambench.runs.dataset import prepared_data
    from fambench.runs.suite import load_suite
    from fambench.storage.outputs import OutputFolder

    given = options.data_settings(
        lesion_labels,
        task=task,
        dims=dims,
        test_path=test_data,
        masks=masks,
        ignore_label=ignore_label,
        prior=prior,
        exif=exif,
        intensity=intensity,
        prior_threshold=prior_threshold,
    )
    with Progress() as progress:
        data = prepared_data(load_suite("quick", {"data": given | {"path": str(path)}}), progress)
    summary = data.summary
    try:
        splits, obstacle = [split.summary for split in make_splits(data)], None
    except InputError as error:
        splits, obstacle = [], str(error)
    sheet = (out or Path("reports", "data", summary.name)) / "contact-sheet.png"
    if out or not json:
        with styled(), np.load(data.examples) as examples:
            picture = picture_bytes(contact_sheet(summary, dict(examples)), "png")
        OutputFolder(sheet.parent).add({sheet.name: picture}, partial(print, file=sys.stderr))
    if json:
        extra = {
            "splits": [split.model_dump() for split in splits],
            "cannot_train_because": obstacle,
        }
        show_json(summary.model_dump(mode="json", exclude={"key"}) | extra)
        return
    by_slice = (
        "There are no patient ids, so training splits by slice and gives no verdict. To add "
        "them, put a CSV file with the columns image,patient at the top of the folder."
    )
    show(
        data_table(summary, splits),
        by_slice if summary.task == "lung-ct" and not summary.patients else None,
        obstacle,
        f"Contact sheet: {sheet}",
    )


@app.command()
def fetch(
    name: Annotated[str, Argument(help="covid20: the paper's data set.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="data/NAME by default.")] = None,
) -> None:
    """Download a data set, with checksums."""
    from fambench.data import fetch as downloads

    if name.lower() not in downloads.DOWNLOADS:
        raise unknown_name("data set", name, downloads.DOWNLOADS)
    download, folder = downloads.DOWNLOADS[name.lower()], out or Path("data", name.lower())
    print(download.terms, flush=True)
    downloads.fetch(download, folder, progress=sys.stderr.isatty())
    print(f"Done. Train on it with: fambench run --data {folder}")
