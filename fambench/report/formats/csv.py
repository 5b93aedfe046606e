"""Rows as CSV."""

import csv
import io
from typing import Any

from fambench.errors import printable


def csv_text(rows: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        shown = printable(value)
        return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()
