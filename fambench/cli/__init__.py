"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from fambench import __version__
from fambench.cli import data, measure, profile, run, saved, sites
from fambench.errors import InputError, StorageError, printable

app = typer.Typer(
    help="Counts, times and trains attention blocks, and says whether they are worth their cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.run,
    measure.count,
    measure.time,
    profile.profile,
    measure.check,
    sites.sites,
    saved.report,
    saved.compare,
):
    app.command()(command)
app.command("list")(measure.list_names)
app.add_typer(data.app, name="data")


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"fambench {__version__}")
        raise typer.Exit


def main() -> None:
    # The collector would otherwise rescan torch's modules as they load.
    gc.set_threshold(200_000)
    signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(128 + number)
    )  # unwinds, as Ctrl-C does
    status = 0
    try:
        app(prog_name="fambench")
    except (InputError, StorageError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        status = 2
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(bool(leaving.code))
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    os._exit(status)  # all is written and closed, and unloading torch would take another second
