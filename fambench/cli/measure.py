"""`fambench count`, `time`, `check` and `list`: quick looks that need no run folder."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from fambench.cli import options

if TYPE_CHECKING:
    from fambench.analysis.findings import Findings
    from fambench.records.suite import Suite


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
        name: own,
    }
    return validated(settings | top, "the options")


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
    from fambench.analysis.findings import Findings
    from fambench.analysis.rows.cells import count_rows
    from fambench.cli.output import show, show_json
    from fambench.errors import unknown_name
    from fambench.report import count_tables
    from fambench.runs.quick_looks import count_here

    if by not in (None, "operator", "module"):
        raise unknown_name("breakdown", by, ["operator", "module"])
    suite = _suite(
        "count", specs, network, shape, {"network_width": width, "peers": peers, "audit": False}
    )
    with redirect_stdout(sys.stderr):  # a block's prints must not land in the JSON
        results = count_here(suite)
    findings = Findings(results)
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
    from fambench import api
    from fambench.analysis.findings import Findings
    from fambench.analysis.rows import all_rows
    from fambench.analysis.rows.cells import timing_rows_with_samples
    from fambench.cli.output import show, show_json
    from fambench.execution.progress import Progress
    from fambench.report import time_tables
    from fambench.runs.runner import execute
    from fambench.storage.store import Store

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
    with TemporaryDirectory() as scratch, Progress() as progress, redirect_stdout(sys.stderr):
        planned, store = (
            api.plan(suite, "", progress, device, None, 1, "local"),
            Store(Path(scratch)),
        )
        execute(planned, store, progress)
        findings = Findings(store.filled(planned.plan))
    if json:
        show_json(timing_rows_with_samples(findings))
    else:
        show(
            time_tables.block_time_table(findings, all_rows(findings)["table2"]),
            time_tables.added_time_table(findings),
        )
    if findings.timed_while_busy:
        print("Other work competed for the cores, so these times are too high.", file=sys.stderr)
    _exit_on_absences(findings)


def _exit_on_absences(findings: "Findings") -> None:
    from fambench.report.summary_tables import absences_table

    for row in absences_table(findings).rows:
        print(": ".join(value.text for value in row), file=sys.stderr)
    if findings.results.failures():
        raise Exit(1)


def check(spec: Annotated[str, Argument(metavar="SPEC", help=options.SPEC_HELP)]) -> None:
    """Try a block on awkward shapes, in seconds."""
    from fambench.loading.syntax import options_text
    from fambench.runs.quick_looks import check_alone

    block, problems, remarks = check_alone(spec)
    described = (
        f"{block.name} ({options_text(block.options)})"
        if block.options and "(" not in block.name
        else block.name
    )
    print(
        "\n".join([*(f"FAIL {problem}" for problem in problems), *remarks]),
        end="\n" * bool(problems or remarks),
    )
    print(f"{described} {'failed' if problems else 'passed'} the check.")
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
