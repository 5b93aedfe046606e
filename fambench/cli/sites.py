"""`fambench sites`: where blocks would go in a network."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Option

from fambench.cli import options
from fambench.errors import InputError, NotApplicableError

NETWORK_HELP = "A built-in network, timm:NAME or file.py:factory; add ,key=value for options."
SHAPE_HELP = "The image, such as 1x3x224x224. By default the network's own size, or else 64 a side."
RULE_HELP = "encoder, decoder, skips, stage1, branches, convolutions or name patterns, joined by |."


def sites(
    network: Annotated[str, Argument(metavar="NETWORK", help=NETWORK_HELP)],
    shape: Annotated[str | None, Option(metavar="NxCxHxW", help=SHAPE_HELP)] = None,
    rule: Annotated[str | None, Option("--sites", metavar="RULE", help=RULE_HELP)] = None,
    json: options.Json = False,
) -> None:
    """List the sites at which a network takes blocks."""
    from fambench.cli.output import show, show_json
    from fambench.networks.listing import list_sites
    from fambench.networks.spec import NetworkSpec
    from fambench.records.base import shape_text
    from fambench.records.sides import parsed_shape

    image, spec = parsed_shape(shape) if shape else None, NetworkSpec.parse(network)
    try:
        with redirect_stdout(sys.stderr):  # a network's prints must not land in the JSON
            ran, listed = list_sites(spec, image, rule)
    except NotApplicableError as error:
        raise InputError(str(error)) from error
    rows = [
        vars(site)
        | {"shape": shape_text(site.shape), "channels": site.shape[1], "image": shape_text(ran)}
        for site in listed
    ]
    if json:
        show_json(rows)
        return
    keys = ("name", "shape", "layout", "part", "stage")
    lines = [
        [key.title() for key in keys],
        *([str(row[key] or "") for key in keys] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    show(f"{spec.name} at {shape_text(ran)} has {len(rows)} sites.")
    show(*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines if rows))
