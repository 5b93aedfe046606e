"""`run` and `load`: whole runs from Python. The commands are built on the same steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fambench.errors import InputError, without_folders
from fambench.execution.progress import Progress
from fambench.records.results import Results
from fambench.runs.suite import Request, Settings, read_request
from fambench.storage.folder import RunFolder, upgrade_notice
from fambench.storage.store import Note

if TYPE_CHECKING:
    from pandas import DataFrame

    from fambench.runs.plan import PlannedRun


@dataclass(frozen=True)
class Run:
    """A run's records. Each table has the columns of the CSV with its name."""

    results: Results
    folder: Path

    @cached_property
    def _frames(self) -> dict[str, "DataFrame"]:
        from pandas import DataFrame

        from fambench.analysis.findings import Findings
        from fambench.report.exports import all_rows

        return {name: DataFrame(rows) for name, rows in all_rows(Findings(self.results)).items()}

    summary = property(lambda self: self._frames["summary"])
    table2 = property(lambda self: self._frames["table2"])
    table3 = property(lambda self: self._frames["table3"])
    leaderboard = property(lambda self: self._frames["leaderboard"])
    timings = property(lambda self: self._frames["timings"])
    profile = property(lambda self: self._frames["profile"])
    runs = property(lambda self: self._frames["runs"])

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def failures(self) -> list[str]:
        return [f"{cell}: {absence.reason}" for cell, absence in self.results.failures()]

    def __repr__(self) -> str:
        return f"Run({self.report}: {len(self.results.cells)} cells, {len(self.failures)} failed)"


def load(folder: str | Path) -> Run:
    """Open a saved run, finished or not. This needs no torch.

    Args:
        folder: A run folder, or a results file.

    Returns:
        The run, with its tables as DataFrames.

    Example:
        >>> fambench.load("reports/quick").table3[["network", "attention", "dsc"]]
    """
    saved = RunFolder.at(Path(folder))
    return Run(saved.load(), saved.path)


def run(
    suite: str | Path = "quick",
    *,
    attention: Any = (),
    networks: Any = None,
    data: str | Path | None = None,
    only: str | Sequence[str] | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    backend: str | None = None,
    settings: Settings | None = None,
    device: str = "auto",
    devices: Sequence[str | int] | None = None,
    jobs: int | None = None,
    executor: str = "local",
    retime: bool = False,
    out: str | Path | None = None,
    quiet: bool = False,
) -> Run:
    """Count, time and train a suite and write its report, as `fambench run` does.

    Args:
        suite: A shipped suite's name, or a TOML file.
        attention: Blocks to add: specs, classes, functions, or a dict of them by name.
        networks: Networks to use instead of the suite's, in the same forms.
        data: A data folder or manifest. The default is the synthetic phantom.
        only: Some of "count", "time" and "train".
        seeds: Training runs for each cell.
        steps: Training steps, for every network.
        backend: "plain", "compiled" or "tuned".
        settings: Any other suite keys, as in `{"train": {"batch": 8}}`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        devices: Several GPUs to train on.
        jobs: The number of worker processes. The default is as many as fit.
        executor: "local" or "slurm".
        retime: Whether to measure stored times again.
        out: The run folder. The default is reports/SUITE.
        quiet: Whether to hide progress.

    Returns:
        The run. A cell that fails raises nothing, and is listed in `Run.failures`.

    Example:
        >>> run = fambench.run("smoke", attention={"mine": MyBlock}, only="count")
        >>> run.table3[["network", "attention", "added_params"]]
    """
    chosen: dict[str, Any] = {
        "data": data,
        "only": only,
        "seeds": seeds,
        "steps": steps,
        "backend": backend,
    }
    request = request_for(suite, attention, networks, settings or {}, **chosen)
    given = {"attention": attention, "networks": networks, **chosen, "settings": settings}
    arguments = [repr(Path(suite).name), *(f"{k}={_shown(v)}" for k, v in given.items() if v)]
    folder = RunFolder(Path(out or Path("reports", request.resolved().name)))
    with Progress(quiet) as progress:
        where = device, devices and list(map(str, devices)), jobs, executor
        planned = plan(request, f"fambench.run({', '.join(arguments)})", progress, *where)
        return carry_out(replace(planned, retime=retime), folder, progress)


def _shown(value: Any) -> str:
    """An argument as it could be typed again, without folders."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_shown(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, str | Path):
        return repr(without_folders(str(value).rstrip("/")))
    return (
        repr(value) if isinstance(value, int | float | None) else getattr(value, "__name__", "...")
    )


def _specs(given: Any) -> list[Any]:
    if isinstance(given, dict) and "spec" not in given:
        return [{"spec": spec, "name": name} for name, spec in given.items()]
    is_several = isinstance(given, Iterable) and not (
        isinstance(given, str | dict) or callable(given)
    )
    return list(given) if is_several else [given]


def request_for(
    suite: str | Path,
    attention: Any,
    networks: Any,
    settings: Settings,
    *,
    data: str | Path | None,
    only: str | Sequence[str] | None,
    seeds: int | None,
    steps: int | None,
    backend: str | None,
) -> Request:
    def given(**values: Any) -> Settings:
        return {key: value for key, value in values.items() if value is not None}

    if isinstance(only, str):
        only = [part.strip().lower() for part in only.split(",") if part.strip()]
    overrides = given(networks=networks and _specs(networks), only=only, backend=backend)
    overrides["data"] = given(path=None if data is None else str(data))
    overrides["train"] = given(seeds=seeds, steps=steps, backend=backend)
    return read_request(suite).plus(settings, overrides, blocks=_specs(attention))


def plan(request: Request, command: str, progress: Progress, *where: Any) -> "PlannedRun":
    """`where` is the device, the devices, the number of jobs and the executor."""
    from fambench.execution.resources import find_resources
    from fambench.runs.plan import plan_run

    return plan_run(request, find_resources(request.resolved(), *where), command, progress)


def carry_out(
    planned: "PlannedRun", folder: RunFolder, progress: Progress, wait: bool = True
) -> Run:
    from fambench.runs.execute import execute

    with folder.claimed():
        if planned.resources.found_no_gpu and folder.holds_gpu_work:
            raise InputError(
                f"{folder.path} was run on a GPU, and torch can use none here. Check the driver, "
                "or add --device cpu to measure everything again on the CPU."
            )
        if notice := upgrade_notice(folder, planned.plan):
            progress.note(notice)
        folder.begin(planned.plan)
        execute(planned, folder.store, progress, wait)
        return write_report(folder, progress.note, tidy=True)


def write_report(
    folder: RunFolder, note: Note, target: RunFolder | None = None, tidy: bool = False
) -> Run:
    """Only a run tidies: a rebuild without the store could not remake the pictures of cases."""
    from fambench.report.build import report_files

    results, target = folder.load(note), target or folder
    files = report_files(results, folder.store.read_arrays)
    is_in_place = target.results_path.resolve() == folder.results_path.resolve()
    if is_in_place and folder.results_stand_alone:
        del files["results.json"]  # the only copy of the records, which were just read from it
    (target.write if tidy else target.add)(files, note)
    if is_in_place and "results.json" in files:
        folder.store.remember(folder.results_path)
    return Run(results, target.path)
