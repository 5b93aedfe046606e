"""Measuring once for a command, with no run folder."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from typer import Exit

from fambench.errors import printable

if TYPE_CHECKING:
    from fambench.analysis.findings import Findings
    from fambench.execution.resources import Executor
    from fambench.runs.suite import Request


def request_of(
    name: str,
    specs: list[str],
    networks: list[str] | None,
    shape: str | None,
    own: dict[str, Any],
    **top: Any,
) -> "Request":
    """`own` goes into the table of the part that is run."""
    from fambench.runs.suite import Request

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
    return Request("the options", settings | ({name: own} if own else {}) | top)


def measured(
    request: "Request", device: str, executor: "Executor", quiet: bool = True
) -> "Findings":
    from fambench.analysis.findings import Findings
    from fambench.execution.progress import Progress
    from fambench.execution.resources import find_resources
    from fambench.runs.execute import measure_once

    resources = find_resources(request.resolved(), device, None, 1, executor)
    # A block's prints must not land in the JSON.
    with Progress(quiet) as progress, redirect_stdout(sys.stderr):
        return Findings(measure_once(request, resources, progress))


def exit_on_absences(findings: "Findings") -> None:
    from fambench.report.sections.summary import absences_table

    for row in absences_table(findings).rows:
        print(printable(": ".join(value.text for value in row)), file=sys.stderr)
    if findings.results.failures():
        print("`fambench check SPEC` looks for a fix to a block that fails.", file=sys.stderr)
        raise Exit(1)
