"""`fambench count`, `time`, `check` and `list`: quick looks that need no run folder."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from fambench.cli import options
from fambench.errors import printable

if TYPE_CHECKING:
    from fambench.analysis.findings import Findings
    from fambench.execution.resources import Executor
    from fambench.records.suite import Suite

CHECK_HANG_SECONDS = 60


def _suite(
    name: str,
    specs: list[str],
    networks: list[str] | None,
    shape: str | None,
    own: dict[str, Any],
    **top: Any,
) -> "Suite":
    """`own` goes into the table of the part that is run."""
    from fambench.runs.suite import validated

    if shape and networks:
        own = own | {"network_shape": shape}
    elif shape:
        top["block_shape"] = shape
    settings = {
        "name": name,
        "blocks": specs,
        "networks": networks or [],
        "only": [name],
    }
    return validated(settings | ({name: own} if own else {}) | top, "the options")


def _measured(suite: "Suite", device: str, executor: "Executor", quiet: bool = True) -> "Findings":
    from fambench.analysis.findings import Findings
    from fambench.execution.progress import Progress
    from fambench.execution.resources import find_resources
    from fambench.runs.execute import measure_once

    resources = find_resources(suite, device, None, 1, executor)
    # A block's prints must not land in the JSON.
    with Progress(quiet) as progress, redirect_stdout(sys.stderr):
        return Findings(measure_once(suite, resources, progress))


def count(
    specs: options.Specs,
    network: options.Networks = None,
    shape: options.Shape = None,
    width: options.Width = 1.0,
    by: Annotated[
        str | None, Option(help="Break the counts down by operator or by module.")
    ] = None,
    peers: Annotated[bool, Option(help="Also ask fvcore, thop, ptflops and torch.")] = True,
    json: options.Json = False,
) -> None:
    """Count blocks' operations, alone or in networks."""
    from fambench.cli.output import show, show_json
    from fambench.errors import unknown_name
    from fambench.report.exports.cells import count_rows
    from fambench.report.sections import counts as count_tables

    if by not in (None, "operator", "module"):
        raise unknown_name("breakdown", by, ["operator", "module"])
    own = {"network_width": width, "peers": peers, "audit": False, "blocks_alone": not network}
    findings = _measured(_suite("count", specs, network, shape, own), "cpu", "inline")
    counted = count_tables.subjects(findings)
    if json:
        show_json(count_rows(findings))
    else:
        show(count_tables.added_table(findings), count_tables.totals_table(findings, counted))
        show(
            count_tables.breakdown_table(counted, by) if by else None,
            count_tables.peers_table(counted),
        )
    _exit_on_absences(findings)


def time(
    specs: options.Specs,
    network: options.Networks = None,
    shape: options.Shape = None,
    width: options.Width = 1.0,
    device: options.Device = "auto",
    backend: options.Backend = None,
    precision: Annotated[str, Option(help="float32, bfloat16 or float16.")] = "float32",
    backward: Annotated[bool, Option("--backward", help="Time forward plus backward.")] = False,
    seconds: Annotated[float, Option(help="The sampling budget for each group.")] = 2.0,
    tuned: Annotated[bool, Option("--tuned", help="Time the tuned forms too.")] = False,
    cold_cache: Annotated[
        bool, Option("--cold-cache", help="Flush the GPU's L2 before each sample.")
    ] = False,
    cuda_graph: Annotated[
        bool, Option("--cuda-graph", help="Time the replay of a CUDA graph.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Time blocks against the first, or in networks."""
    from fambench.cli.output import show, show_json
    from fambench.report.exports.cells import timing_row_with_samples
    from fambench.report.sections import times as time_tables

    modes = ["forward+backward" if backward else "inference"]
    own = {
        "network_width": width,
        "precisions": [precision],
        "modes": modes,
        "network_modes": modes,
    }
    own |= {"seconds": seconds, "tuned": tuned, "cold_cache": cold_cache, "cuda_graph": cuda_graph}
    own |= {"blocks_alone": not network, "ceilings": False, "sites": width == 1 and not backward}
    suite = _suite("time", specs, network, shape, own, backend=backend or "plain")
    findings = _measured(suite, device, "local", quiet=False)
    if json:
        show_json([timing_row_with_samples(findings, each) for each in findings.all_latencies])
    else:
        show(
            time_tables.block_time_table(findings),
            time_tables.added_time_table(findings),
        )
    if findings.timed_while_busy:
        print("Other work competed for the cores, so these times are too high.", file=sys.stderr)
    _exit_on_absences(findings)


def _exit_on_absences(findings: "Findings") -> None:
    from fambench.report.sections.answer import absences_table

    for row in absences_table(findings).rows:
        print(printable(": ".join(value.text for value in row)), file=sys.stderr)
    if findings.results.failures():
        raise Exit(1)


def check(spec: Annotated[str, Argument(metavar="SPEC", help=options.SPEC_HELP)]) -> None:
    """Try a block on awkward shapes, in seconds."""
    from fambench.loading.syntax import options_text
    from fambench.measures.check import problems_and_remarks

    suite = _suite("check", [spec], None, None, {}, hang_seconds=CHECK_HANG_SECONDS)
    results = _measured(suite, "cpu", "local").results
    problems, remarks = problems_and_remarks(spec, results.cells[0])
    for line in [*(f"FAIL {problem}" for problem in problems), *remarks]:
        print(printable(line))
    block = results.blocks[-1]
    name = block.name
    if block.options and "(" not in name:
        name += f" ({options_text(block.options)})"
    print(f"{name} {'failed' if problems else 'passed'} the check.")
    if problems:
        raise Exit(1)


def list_names() -> None:
    """Show the blocks, networks and suites."""
    from fambench.runs.catalogue import catalogue

    for title, entries in catalogue().items():
        print(title)
        for name, description in entries.items():
            print(f"  {name:<17} {description}".rstrip())
        print()
