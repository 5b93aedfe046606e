"""`fambench profile`: why a block is slow."""

import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fambench.cli import options
from fambench.cli.one_off import exit_on_absences, measured, request_of
from fambench.errors import InputError, printable

if TYPE_CHECKING:
    from fambench.analysis.findings import Findings

DEFAULT_TRACE = Path("reports", "profile.trace.json")


def profile(
    specs: options.Specs,
    network: options.Networks = None,
    shape: options.Shape = None,
    width: options.Width = 1.0,
    device: options.Device = "auto",
    backend: options.Backend = None,
    precision: Annotated[str, Option(help="float32, bfloat16 or float16.")] = "float32",
    backward: Annotated[bool, Option("--backward", help="Profile forward plus backward.")] = False,
    seconds: Annotated[float, Option(help="The sampling budget for each timing.")] = 0.5,
    trace: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help=f"A new file for Perfetto's trace: {DEFAULT_TRACE} by default, numbered if taken.",
        ),
    ] = None,
    json: options.Json = False,
) -> None:
    """Show where blocks' time goes, and what would save it."""
    if trace and (trace.exists() or trace.is_symlink()):
        raise InputError(f"{trace} exists, and is never replaced. Give --trace a new file's name.")
    from fambench.cli.output import show_json
    from fambench.report.exports.profile import profile_rows

    modes = ["forward+backward" if backward else "inference"]
    timing = {"network_width": width, "precisions": [precision]}
    timing |= {"modes": modes, "network_modes": modes}
    own = {"seconds": seconds, "blocks_alone": not network, "networks": bool(network)}
    request = request_of("time", specs, network, shape, timing, backend=backend or "plain")
    request = request.plus({"only": ["profile"], "profile": own})
    findings = measured(request, device, "local", quiet=False)
    if json:
        show_json(list(profile_rows(findings)))
    else:
        _show(findings)
    if saved := _save_trace(findings, trace):
        print(printable(f"Trace: {saved}, which ui.perfetto.dev opens."), file=sys.stderr)
    exit_on_absences(findings)


def _show(findings: "Findings") -> None:
    from fambench.analysis.profiles import ceilings_for_profiles, profiles_of
    from fambench.cli.output import show
    from fambench.report.profile_wording import advice_sentences, bound_sentence, time_sentence
    from fambench.report.sections import profile as tables

    profiles, ceilings = profiles_of(findings), ceilings_for_profiles(findings)
    for cell, found in profiles:
        name = tables.cell_name(cell)
        show(tables.operator_table(name, found, ceilings), tables.module_table(name, found))
        show(f"Setup: {tables.setup_text(findings, cell, found)}.", time_sentence(found))
        show(bound_sentence(name, found, ceilings), "")
        if advice := advice_sentences(found):
            show(*(f"- {sentence}" for sentence in advice), "")
    if profiles:
        show(" ".join(tables.method_notes(findings, profiles)))


def _save_trace(findings: "Findings", wanted: Path | None) -> Path | None:
    """The file is made only if it does not exist, even if it appeared while we were measuring."""
    from fambench.analysis.profiles import profiles_of
    from fambench.profiling.perfetto import trace_text
    from fambench.report.sections.profile import cell_name

    calls = {cell_name(cell): found.trace for cell, found in profiles_of(findings)}
    numbered = (DEFAULT_TRACE.with_name(f"profile-{number}.trace.json") for number in count(2))
    path = wanted or DEFAULT_TRACE
    while calls:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(trace_text(calls))
            return path
        except FileExistsError:
            if wanted:
                raise
            path = next(numbered)
    return None
