"""Rows as CSV."""

import csv
import io
from typing import Any


def csv_text(rows: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()
