"""Printing tables and JSON."""

import json
import sys
from typing import Any

from rich.console import Console
from rich.text import Text

from fambench.errors import printable
from fambench.report.document import Table
from fambench.report.formats.terminal import terminal, terminal_notes

LOG_WIDTH = 160


def show(*parts: Table | str | None) -> None:
    console = Console(width=None if sys.stdout.isatty() else LOG_WIDTH, highlight=False)
    for part in parts:
        if isinstance(part, str):
            console.print(Text(printable(part)), soft_wrap=True)
        elif part and part.rows:
            console.print(terminal(part), crop=False)
            if notes := terminal_notes(part):
                console.print(Text(notes, "dim"), end="\n\n")


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
