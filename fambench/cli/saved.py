"""`fambench report` and `fambench compare`: commands on saved runs, which import no torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fambench.cli import options
from fambench.errors import InputError

if TYPE_CHECKING:
    from fambench.analysis.regression import Tolerances
    from fambench.api import Run
    from fambench.records.results import Results
    from fambench.storage.folder import RunFolder


def report(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Run folders, finished or not, or results files."),
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="By default the run's own folder, or reports/side-by-side for several.",
        ),
    ] = None,
) -> None:
    """Rebuild a report, or put runs side by side."""
    from fambench import api
    from fambench.cli.output import show
    from fambench.report.build import document_files
    from fambench.report.side_by_side import side_by_side
    from fambench.storage.folder import RunFolder

    sources = [RunFolder.at(path) for path in folders]
    own = [source.results_path.resolve() for source in sources]
    names = [path.parent.name if path.name == "results.json" else path.stem for path in own]
    default = sources[0].path if own[0].name == "results.json" else Path("reports", names[0])
    target = RunFolder(out or (Path("reports/side-by-side") if folders[1:] else default))
    if target.holds_a_run and own != [target.results_path.resolve()]:
        raise InputError(
            f"{target.path} holds a run, which this would replace. Choose another --out."
        )
    if len(sources) == 1:
        show_summary(api.write_report(sources[0], show, target))
        return
    labels = [
        f"{name} ({number})" if names.count(name) > 1 else name
        for number, name in enumerate(names, 1)
    ]
    runs = {label: source.load(show) for label, source in zip(labels, sources, strict=True)}
    target.write(document_files(side_by_side(runs)), show)
    show(f"Report: {target.path / 'report.html'}")


def compare(
    base: Annotated[Path, Argument(metavar="BASE_DIR")],
    new: Annotated[Path, Argument(metavar="NEW_DIR")],
    count_tolerance: options.CountTolerance = "0",
    time_tolerance: options.TimeTolerance = None,
    memory_tolerance: options.MemoryTolerance = None,
    dsc_tolerance: options.DscTolerance = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="For compare.md and compare.xml: NEW_DIR by default."),
    ] = None,
) -> None:
    """Gate a run against a base; exit 1 on a regression."""
    from fambench.cli.output import show
    from fambench.storage.folder import RunFolder

    limits = tolerances(count_tolerance, time_tolerance, memory_tolerance, dsc_tolerance)
    before, after = RunFolder.at(base), RunFolder.at(new)
    if gate(before.load(show), after.load(show), limits, RunFolder(out) if out else after):
        raise Exit(1)


def tolerances(counts: str, time: str | None, memory: str | None, dsc: str | None) -> "Tolerances":
    from fambench.analysis.regression import Tolerances

    return Tolerances(options.share(counts) or 0.0, *map(options.share, (time, memory, dsc)))


def gate(base: "Results", new: "Results", limits: "Tolerances", folder: "RunFolder") -> bool:
    """Whether it failed."""
    from fambench.analysis.regression import compare
    from fambench.cli.output import show
    from fambench.report.regression_report import (
        changes_table,
        gate_markdown,
        gate_sentence,
        junit_xml,
    )

    checks = compare(base, new, limits)
    folder.add(
        {"compare.md": gate_markdown(checks).encode(), "compare.xml": junit_xml(checks)}, show
    )
    show(changes_table(checks), f"{gate_sentence(checks)} See {folder.path / 'compare.md'}")
    return any(check.fails for check in checks)


def show_summary(run: "Run") -> None:
    from fambench.analysis.findings import Findings
    from fambench.analysis.leaderboard import leaderboard
    from fambench.cli.output import show
    from fambench.report import labels
    from fambench.report.sections.answer import answers
    from fambench.report.sections.summary import absences_table, summary_table

    findings = Findings(run.results)
    said = (f"{each.headline} {each.text}" for each in answers(findings, leaderboard(findings)))
    show(summary_table(findings), absences_table(findings), labels.scale_sentence(findings))
    show(*(part for answer in said for part in ("", answer)), "")
    show(
        f"{len(run.failures)} cells or variants failed." if run.failures else None,
        f"Report: {run.report}",
    )
