"""`fambench count`, `time`, `check` and `list`: quick looks that need no run folder."""

import sys
from typing import Annotated, Any

from typer import Argument, Exit, Option

from fambench.cli import options
from fambench.cli.one_off import exit_on_absences, measured, request_of
from fambench.errors import printable

CHECK_HANG_SECONDS = 60
CHECKED_IMAGE = "2x1x64x64"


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
    findings = measured(request_of("count", specs, network, shape, own), "cpu", "inline")
    counted = count_tables.subjects(findings)
    if json:
        show_json(count_rows(findings))
    else:
        show(count_tables.added_table(findings), count_tables.totals_table(findings, counted))
        show(
            count_tables.breakdown_table(counted, by) if by else None,
            count_tables.peers_table(counted),
        )
    exit_on_absences(findings)


def time(
    specs: options.Specs,
    network: options.Networks = None,
    shape: options.Shape = None,
    width: options.Width = 1.0,
    device: options.Device = "auto",
    backend: options.Backend = None,
    precision: Annotated[
        str | None,
        Option(help="float32, bfloat16 or float16. A GPU times the first two by default."),
    ] = None,
    backward: Annotated[bool, Option("--backward", help="Time forward plus backward.")] = False,
    seconds: Annotated[float, Option(help="The sampling budget for each group.")] = 2.0,
    tuned: Annotated[bool, Option("--tuned", help="Time the tuned forms too.")] = False,
    cold_cache: Annotated[
        bool, Option("--cold-cache", help="Flush the GPU's L2 before each sample.")
    ] = False,
    cuda_graph: Annotated[
        bool | None,
        Option(
            "--cuda-graph/--no-cuda-graph",
            help="Time only a CUDA graph's replay, or only eager calls.",
        ),
    ] = None,
    json: options.Json = False,
) -> None:
    """Time blocks against the first, or in networks."""
    from fambench.cli.output import show, show_json
    from fambench.report.exports.cells import timing_row_with_samples
    from fambench.report.sections import times as time_tables

    modes = ["forward+backward" if backward else "inference"]
    own = {
        "network_width": width,
        "modes": modes,
        "network_modes": modes,
    }
    own |= {"seconds": seconds, "tuned": tuned, "cold_cache": cold_cache}
    own |= {"precisions": [precision]} if precision else {}
    own |= {} if cuda_graph is None else {"cuda_graph": cuda_graph}
    own |= {"blocks_alone": not network, "ceilings": False, "sites": width == 1 and not backward}
    request = request_of("time", specs, network, shape, own, backend=backend or "plain")
    request = request.plus({"profile": {"blocks_alone": False}})
    findings = measured(request, device, "local", quiet=False)
    is_on_gpu = findings.timing_environment.device == "cuda"
    if json:
        show_json([timing_row_with_samples(findings, each) for each in findings.all_latencies])
    else:
        show(
            time_tables.block_time_table(findings),
            time_tables.added_time_table(findings),
            time_tables.all_timings_table(findings) if is_on_gpu else None,
        )
    if findings.timed_while_busy:
        print(
            "Other work ran on the machine meanwhile, so these times may be far off.",
            file=sys.stderr,
        )
    exit_on_absences(findings)


def check(
    spec: Annotated[str, Argument(metavar="SPEC", help=options.SPEC_HELP)],
    network: options.Networks = None,
    shape: Annotated[
        str | None,
        Option(
            metavar="NxCxHxW",
            help=f"Try this shape too. With --network it is the image: {CHECKED_IMAGE} by default.",
        ),
    ] = None,
) -> None:
    """Try a block on awkward shapes, or at a network's sites."""
    from fambench.loading.syntax import options_text
    from fambench.measures.check import problems_and_remarks

    shapes: dict[str, Any] = {"block_shape": shape} if shape else {}
    if network:
        shapes = {"count": {"network_shape": shape or CHECKED_IMAGE}}
    request = request_of("check", [spec], network, None, {}, hang_seconds=CHECK_HANG_SECONDS)
    request = request.plus(shapes)
    results = measured(request, "cpu", "local").results
    alone_at = None if network else results.suite.block_shape
    problems, remarks = problems_and_remarks(spec, results.cells[0], alone_at)
    for line in [*(f"FAIL {problem}" for problem in problems), *remarks]:
        print(printable(line))
    block = results.blocks[min(1, len(results.blocks) - 1)]
    name = block.name
    if block.options and "(" not in name:
        name += f" ({options_text(block.options)})"
    print(f"{name} {'failed' if problems else 'passed'} the check.")
    if problems and not network:
        print("A run needs only the shapes that it uses. Add --network to check those alone.")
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
