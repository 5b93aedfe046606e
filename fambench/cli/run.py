"""`fambench run`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fambench.cli import options
from fambench.cli.saved import gate, show_summary, tolerances


def run(
    suite: Annotated[
        str, Argument(help="smoke, quick, standard, paper, or a TOML file.")
    ] = "quick",
    data: Annotated[
        str | None,
        Option(metavar="PATH", help="Your data. By default, a synthetic phantom of lung CT."),
    ] = None,
    attention: Annotated[
        list[str] | None, Option(metavar="SPEC", help=f"Add a block. {options.SPEC_HELP}")
    ] = None,
    network: options.Networks = None,
    only: Annotated[
        str | None, Option(metavar="count,time,train", help="Do only these parts.")
    ] = None,
    device: options.Device = "auto",
    seeds: Annotated[int | None, Option(help="Training runs for each cell.")] = None,
    steps: Annotated[int | None, Option(help="Training steps, for every network.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder: reports/SUITE by default.")
    ] = None,
    backend: options.Backend = None,
    save_weights: Annotated[
        bool, Option("--save-weights", help="Keep trained weights as safetensors.")
    ] = False,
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
    jobs: Annotated[
        int | None, Option(help="Worker processes: as many as fit, by default.")
    ] = None,
    devices: Annotated[
        str | None, Option(metavar="0,1", help="GPUs to train on, one worker each.")
    ] = None,
    executor: Annotated[str, Option(help="local or slurm.")] = "local",
    wait: Annotated[bool, Option(help="With Slurm, wait for the jobs to end.")] = True,
    retime: Annotated[bool, Option("--retime", help="Measure stored times again.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the cells and their cost; run none.")
    ] = False,
    baseline: Annotated[
        Path | None, Option(metavar="DIR", help="Gate this run against a saved one.")
    ] = None,
    count_tolerance: options.CountTolerance = "0",
    time_tolerance: options.TimeTolerance = None,
    memory_tolerance: options.MemoryTolerance = None,
    dsc_tolerance: options.DscTolerance = None,
) -> None:
    """Count, time and train a suite; write its report."""
    from fambench import api
    from fambench.errors import InputError
    from fambench.execution.progress import Progress
    from fambench.storage.folder import RunFolder

    settings = {
        "data": options.data_settings(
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
    }
    settings["train"] = {"save_weights": True} if save_weights else {}
    request = api.request_for(
        suite,
        attention or [],
        network or None,
        settings,
        data=data,
        only=only,
        seeds=seeds,
        steps=steps,
        backend=backend,
    )
    folder = RunFolder(out or Path("reports", request.resolved().name))
    limits = tolerances(count_tolerance, time_tolerance, memory_tolerance, dsc_tolerance)
    if baseline is None and limits != type(limits)():
        raise InputError("A tolerance needs --baseline DIR to compare with.")
    if baseline and RunFolder.at(baseline).results_path.resolve() == folder.results_path.resolve():
        raise InputError("This run would replace its own baseline. Choose another --out.")
    base = RunFolder.at(baseline).load() if baseline else None
    gpus = [name.strip() for name in devices.split(",")] if devices else None
    with Progress() as progress:
        planned = api.plan(request, options.typed_command(), progress, device, gpus, jobs, executor)
        planned = replace(planned, retime=retime)
        if base and executor == "local":
            from fambench.analysis.regression import require_comparable

            require_comparable(base, planned.plan, limits)
        try:
            finished = None if dry_run else api.carry_out(planned, folder, progress, wait)
        except (KeyboardInterrupt, SystemExit):
            progress.note("Stopped. Finished work is kept: run the same command to resume.")
            raise
    if finished is None:
        from fambench.runs.dry_run import describe_plan

        print("\n".join(describe_plan(planned, folder.store)))
        return
    show_summary(finished)
    regressed = base is not None and gate(base, finished.results, limits, folder)
    if finished.failures or regressed:
        raise Exit(1)
